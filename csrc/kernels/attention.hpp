// Dot-product attention for one query: weights = softmax(K q), context = weights K.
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

/// to = seed + factors K, where a null seed is zero.
template <class T>
void mix_keys(Matrix<const T> keys, const T* factors, const T* seed, T* to) {
  each_vector<T>({0, keys.columns}, [&](Index at, Index count) PYRNN_LAMBDA {
    Vec<T> total = seed ? load(seed + at, count) : Vec<T>{};
    for (Index key = 0; key < keys.rows; ++key)
      total = fma(broadcast(factors[key]), load(keys[key] + at, count), total);
    store(to + at, total, count);
  });
}

template <class T>
void weigh_keys(const Attending<T>& at) {
  dot_keys(at.keys, at.query, at.weights);
  if (at.keys.rows > 0) softmax(at.weights, at.keys.rows, T{1});
}

template <class T>
void attend(const Attending<T>& at, T* context) {
  weigh_keys(at);
  mix_keys<T>(at.keys, at.weights, nullptr, context);
}

/// Computes the weights again: keeping them would take memory for every pair of steps.
template <class T>
void attend_backward(const Attending<T>& at, const T* d_context, T* d_query, Rows<T> d_keys, T* d_scores) {
  weigh_keys(at);
  dot_keys(at.keys, d_context, d_scores);
  T expected = 0;
  for (Index key = 0; key < at.keys.rows; ++key) expected += at.weights[key] * d_scores[key];
  for (Index key = 0; key < at.keys.rows; ++key) {
    d_scores[key] = at.weights[key] * (d_scores[key] - expected);
    const Vec<T> as_key = broadcast(d_scores[key]), as_value = broadcast(at.weights[key]);
    each_vector<T>({0, at.keys.columns}, [&](Index i, Index count) PYRNN_LAMBDA {
      const Vec<T> total = fma(as_key, load(at.query + i, count), load(d_keys[key] + i, count));
      store(d_keys[key] + i, fma(as_value, load(d_context + i, count), total), count);
    });
  }
  mix_keys(at.keys, d_scores, d_query, d_query);
}

}  // namespace pyrnn::PYRNN_ISA
