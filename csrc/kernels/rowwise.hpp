// Element-by-element operations on rows.
#pragma once

#include "simd/activations.hpp"

namespace pyrnn::PYRNN_ISA {

template <class T>
void copy(T* to, const T* from, Index n) {
  each_vector<T>({0, n}, [&](Index at, Index count) PYRNN_LAMBDA { store(to + at, load(from + at, count), count); });
}

template <class T>
void add(T* to, const T* from, Index n) {
  each_vector<T>({0, n}, [&](Index at, Index count)
                             PYRNN_LAMBDA { store(to + at, load(to + at, count) + load(from + at, count), count); });
}

template <class T>
void add_rows(T* to, Matrix<const T> from) {
  constexpr Index kTogether = 8;
  Index row = 0;
  for (; row + kTogether <= from.rows; row += kTogether) {
    each_vector<T>({0, from.columns}, [&](Index at, Index count) PYRNN_LAMBDA {
      Vec<T> total = load(from[row] + at, count);
      PYRNN_UNROLL for (Index i = 1; i < kTogether; ++i) total += load(from[row + i] + at, count);
      store(to + at, load(to + at, count) + total, count);
    });
  }
  for (; row < from.rows; ++row) add(to, from[row], from.columns);
}

/// to = each column's sum / divisor. In float64, or a long sum would stop growing; and in order, as a stream adds.
template <class T>
void sum_down(T* to, Matrix<const T> from, double divisor) {
  using Wide = Vec<double, kBytes<double> * kLanes<T>>;
  each_vector<T>({0, from.columns}, [&](Index at, Index count) PYRNN_LAMBDA {
    Wide sums{};
    for (Index row = 0; row < from.rows; ++row) sums += __builtin_convertvector(load(from[row] + at, count), Wide);
    store(to + at, __builtin_convertvector(sums / divisor, Vec<T>), count);
  });
}

/// The mask is a hash of the key and the column, so backward can make it again and every instruction set agrees on it.
template <class T>
void dropout(T* to, const T* from, Index n, double rate, std::uint64_t key) {
  using Words = Vec<std::uint32_t, 4 * kLanes<T>>;
  using Signed = Vec<std::int32_t, 4 * kLanes<T>>;
  const auto threshold = static_cast<T>(rate * (1 << 24)), scale = static_cast<T>(rate < 1 ? 1 / (1 - rate) : 0);
  Words lane;
  PYRNN_UNROLL for (unsigned i = 0; i < kLanes<T>; ++i) lane[i] = i;
  each_vector<T>({0, n}, [&](Index at, Index count) PYRNN_LAMBDA {
    Words hash = (lane + static_cast<std::uint32_t>(key + static_cast<std::uint64_t>(at))) * 0x9E3779B1U;
    hash = (hash ^ (hash >> 16) ^ static_cast<std::uint32_t>(key >> 32)) * 0x85EBCA6BU;
    hash = (hash ^ (hash >> 13)) * 0xC2B2AE35U;
    const auto uniform = __builtin_convertvector(reinterpret_cast<Signed>(hash >> 8), Vec<T>);
    store(to + at, uniform < threshold ? Vec<T>{} : load(from + at, count) * scale, count);
  });
}

template <class T>
void running_max(T* best, T* best_step, const T* row, Index n, T step) {
  each_vector<T>({0, n}, [&](Index at, Index count) PYRNN_LAMBDA {
    const Vec<T> old = load(best + at, count), value = load(row + at, count);
    const auto wins = (value > old) | (value != value);  // NOLINT(misc-redundant-expression): a NaN must show
    store(best + at, wins ? value : old, count);
    store(best_step + at, wins ? broadcast(step) : load(best_step + at, count), count);
  });
}

}  // namespace pyrnn::PYRNN_ISA
