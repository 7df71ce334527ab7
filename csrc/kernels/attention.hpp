// Attention for one query, as in decoding: weights = softmax(K q), context = weights K. Packing the keys for the matrix
// product would take longer than this does.
#pragma once

#include "kernels/losses.hpp"

namespace pyrnn::PYRNN_ISA {

/// dots = K vector.
template <class T>
void dot_keys(Matrix<const T> keys, const T* vector, T* dots) {
  constexpr Index kTogether = 4;  // independent sums hide the FMA's latency
  for (Index first = 0; first < keys.rows; first += kTogether) {
    Vec<T> sums[kTogether] = {};
    each_vector<T>({0, keys.columns}, [&](Index at, Index count) PYRNN_LAMBDA {
      const Vec<T> v = load(vector + at, count);
      PYRNN_UNROLL for (Index i = 0; i < kTogether; ++i) {
        sums[i] = fma(v, load(keys[least(first + i, keys.rows - 1)] + at, count), sums[i]);
      }
    });
    PYRNN_UNROLL for (Index i = 0; i < kTogether; ++i) {
      if (first + i < keys.rows) dots[first + i] = sum(sums[i]);
    }
  }
}

template <class T>
void attend(const Attending<T>& at, T* context) {
  dot_keys(at.keys, at.query, at.weights);
  if (at.keys.rows > 0) softmax(at.weights, at.keys.rows, T{1});
  each_vector<T>({0, at.keys.columns}, [&](Index i, Index count) PYRNN_LAMBDA {
    Vec<T> total{};
    for (Index key = 0; key < at.keys.rows; ++key)
      total = fma(broadcast(at.weights[key]), load(at.keys[key] + i, count), total);
    store(context + i, total, count);
  });
}

}  // namespace pyrnn::PYRNN_ISA
