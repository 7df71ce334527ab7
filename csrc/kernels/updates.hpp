// The gradient's norm and the optimisers' steps.
#pragma once

#include "kernels/table.hpp"
#include "simd/vector.hpp"

namespace pyrnn::PYRNN_ISA {

template <class T>
double sum_of_squares(const T* values, Index n) {
  constexpr Index kChains = 4, kBlock = 64 * kChains * kLanes<T>;  // short float32 sums keep their accuracy
  double total = 0;
  for (Index first = 0; first < n; first += kBlock) {
    const Index last = least(n, first + kBlock);
    Vec<T> sums[kChains] = {};
    for (Index at = first; at < last; at += kChains * kLanes<T>) {
      PYRNN_UNROLL for (Index chain = 0; chain < kChains; ++chain) {
        const Index from = at + chain * kLanes<T>;
        const Vec<T> v = from < last ? load(values + from, last - from) : Vec<T>{};
        sums[chain] = fma(v, v, sums[chain]);
      }
    }
    double block = sum(sums[0] + sums[1] + sums[2] + sums[3]);
    if (__builtin_isinf(block)) {  // an exploded gradient can still be clipped, though its square overflows float32
      block = 0;
      for (Index at = first; at < last; ++at) block += static_cast<double>(values[at]) * values[at];
    }
    total += block;
  }
  return total;
}

template <class T>
void update(const Update<T>& arguments, T* weights, const T* gradient, T* mean, T* square, Index n) {
  const Update<T> u = arguments;  // a copy that no store can alias
  each_vector<T>({0, n}, [&](Index at, Index count) PYRNN_LAMBDA {
    Vec<T> direction = load(gradient + at, count) * u.scale;
    const auto average = [&]() PYRNN_LAMBDA {
      direction = fma(load(mean + at, count), broadcast(u.mean_decay), direction * u.mean_gain);
      store(mean + at, direction, count);
    };
    if (square) {
      const Vec<T> s = fma(load(square + at, count), broadcast(u.square_decay), direction * u.square_gain * direction);
      store(square + at, s, count);
      if (mean && u.rule == Rule::kAdam) average();
      direction /= sqrt(s) + u.epsilon;
    }
    if (mean && u.rule != Rule::kAdam) average();
    store(weights + at, fma(direction, broadcast(-u.rate), load(weights + at, count) * u.keep), count);
  });
}

}  // namespace pyrnn::PYRNN_ISA
