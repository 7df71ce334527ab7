// Copies matrices into the panel layout that kernels/table.hpp draws.
#pragma once

#include "kernels/gemm.hpp"

namespace pyrnn::PYRNN_ISA {

template <class T>
void pack(const T* const* rows, Index k, Range columns, T* panels) {
  constexpr Index kRowsTogether = 8;  // so that both the reads and the writes run along cache lines
  for (Index first = 0; first < k; first += kRowsTogether) {
    const Index last = least(k, first + kRowsTogether);
    for (Index column = columns.begin; column < columns.end; column += kPanel<T>) {
      T* panel = panels + (column - columns.begin) * k;
      for (Index row = first; row < last; ++row) {
        PYRNN_UNROLL for (Index at = 0; at < kPanel<T>; at += kLanes<T>) {
          const Index count = columns.end - column - at;
          if (count > 0) store(panel + row * kPanel<T> + at, load(rows[row] + column + at, count));
        }
      }
    }
  }
}

/// One half of the exchange of Size-lane blocks between two rows that are Size apart.
template <int Lanes, int Size, bool Upper>
struct Exchange {
  static constexpr int lane(int i) { return ((i & Size) ? Lanes + i - Size : i) + (Upper ? Size : 0); }
};

template <class T, int Size = kLanes<T> / 2>
PYRNN_INLINE void transpose(Vec<T>* square) {
  PYRNN_UNROLL for (int row = 0; row < kLanes<T>; ++row) {
    if (row & Size) continue;
    const Vec<T> a = square[row], b = square[row + Size];
    square[row] = shuffle<Exchange<kLanes<T>, Size, false>>(a, b);
    square[row + Size] = shuffle<Exchange<kLanes<T>, Size, true>>(a, b);
  }
  if constexpr (Size > 1) transpose<T, Size / 2>(square);
}

template <class T>
void pack_transposed(Matrix<const T> w, T* panels) {
  constexpr Index kL = kLanes<T>;
  for (Index first = 0; first < w.rows; first += kL) {
    T* to = panels + first / kPanel<T> * kPanel<T> * w.columns + first % kPanel<T>;
    each_vector<T>({0, w.columns}, [&](Index at, Index count) PYRNN_LAMBDA {
      Vec<T> square[kL];
      PYRNN_UNROLL for (Index i = 0; i < kL; ++i) square[i] =
          first + i < w.rows ? load(w[first + i] + at, count) : Vec<T>{};
      transpose<T>(square);
      PYRNN_UNROLL for (Index i = 0; i < kL; ++i) {
        if (i < count) store(to + (at + i) * kPanel<T>, square[i]);
      }
    });
  }
}

}  // namespace pyrnn::PYRNN_ISA
