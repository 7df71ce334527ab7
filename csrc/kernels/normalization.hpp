// Layer normalisation of one row: y = gain (x - mean) / sqrt(variance + epsilon) + bias.
#pragma once

#include "kernels/elementwise.hpp"

namespace pyrnn::PYRNN_ISA {

template <class T>
Moments<T> normalize(T* y, const T* x, const T* gain, const T* bias, Index n, T epsilon) {
  const T mean = total(x, n) / static_cast<T>(n);
  Vec<T> squares{};  // about the mean, since the mean of the squares would cancel
  each_vector<T>({0, n}, [&](Index at, Index count) PYRNN_LAMBDA {
    const Vec<T> centred = load(x + at, count) - mean;
    const Vec<T> real = count == kLanes<T> ? centred : first_lanes<T>(count) ? centred : Vec<T>{};
    squares = fma(real, real, squares);
  });
  const T scale = 1 / sqrt(broadcast(sum(squares) / static_cast<T>(n) + epsilon))[0];
  each_vector<T>({0, n}, [&](Index at, Index count) PYRNN_LAMBDA {
    store(y + at, fma((load(x + at, count) - mean) * scale, load(gain + at, count), load(bias + at, count)), count);
  });
  return {mean, scale};
}

template <class T>
void normalize_backward(T* dx, T* d_gain, T* d_bias, const T* x, const T* gain, const T* dy, Index n,
                        Moments<T> moments) {
  const auto unit = [&](Index at, Index count)
                        PYRNN_LAMBDA { return (load(x + at, count) - moments.mean) * moments.scale; };
  Vec<T> sums{}, products{};  // lanes past the end add nothing, because their dy is zero
  each_vector<T>({0, n}, [&](Index at, Index count) PYRNN_LAMBDA {
    const Vec<T> d = load(dy + at, count), u = unit(at, count), d_unit = d * load(gain + at, count);
    sums += d_unit;
    products = fma(d_unit, u, products);
    store(d_gain + at, fma(d, u, load(d_gain + at, count)), count);
    if (d_bias) store(d_bias + at, d + load(d_bias + at, count), count);
  });
  const T shift = sum(sums) / static_cast<T>(n), stretch = sum(products) / static_cast<T>(n);
  each_vector<T>({0, n}, [&](Index at, Index count) PYRNN_LAMBDA {
    const Vec<T> d_unit = load(dy + at, count) * load(gain + at, count);
    store(dx + at, (d_unit - shift - unit(at, count) * stretch) * moments.scale, count);
  });
}

}  // namespace pyrnn::PYRNN_ISA
