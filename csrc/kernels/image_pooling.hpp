// The maximum of each square of pixels, and its gradient. Each call makes one line of the smaller image.
#pragma once

#include "kernels/table.hpp"
#include "simd/vector.hpp"

namespace pyrnn::PYRNN_ISA {

/// Calls body(pooled, corner, count) for each vector of each square's channels, with its places in the two images.
template <class T, class Body>
PYRNN_INLINE void each_square(const Squares& squares, Body body) {
  for (Index square = 0; square < squares.count; ++square) {
    const Index first = square * squares.channels;
    each_vector<T>({0, squares.channels},
                   [&](Index at, Index count) PYRNN_LAMBDA { body(first + at, first * squares.size + at, count); });
  }
}

template <class Body>
PYRNN_INLINE void each_pixel(const Squares& squares, Index corner, Body body) {
  for (Index down = 0; down < squares.size; ++down) {
    for (Index across = 0; across < squares.size; ++across)
      body(corner + down * squares.line + across * squares.channels);
  }
}

template <class T>
void max_of_squares(Squares squares, const T* x, T* y) {
  each_square<T>(squares, [&](Index pooled, Index corner, Index count) PYRNN_LAMBDA {
    Vec<T> best = load(x + corner, count);
    each_pixel(squares, corner, [&](Index pixel) PYRNN_LAMBDA {
      const Vec<T> value = load(x + pixel, count);
      // NOLINTNEXTLINE(misc-redundant-expression): a NaN must show
      best = ((value > best) | (value != value)) ? value : best;
    });
    store(y + pooled, best, count);
  });
}

template <class T>
void max_of_squares_backward(Squares squares, const T* x, const T* y, const T* dy, T* dx) {
  each_square<T>(squares, [&](Index pooled, Index corner, Index count) PYRNN_LAMBDA {
    const Vec<T> best = load(y + pooled, count);
    Vec<T> unclaimed = load(dy + pooled, count);  // of equal pixels, the first gets it all
    each_pixel(squares, corner, [&](Index pixel) PYRNN_LAMBDA {
      const auto wins = load(x + pixel, count) == best;
      store(dx + pixel, wins ? unclaimed : Vec<T>{}, count);
      unclaimed = wins ? Vec<T>{} : unclaimed;
    });
  });
}

}  // namespace pyrnn::PYRNN_ISA
