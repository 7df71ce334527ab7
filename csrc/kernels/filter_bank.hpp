// Runs a bank of recurrent filters over one sequence, with a filter in each lane and its state in registers.
#pragma once

#include "kernels/table.hpp"
#include "simd/vector.hpp"

namespace pyrnn::PYRNN_ISA {

/// Each filter's input, which is its mix of the channels, at some steps.
template <class T>
PYRNN_INLINE void mix_channels(const Filtering<T>& job, Index at, Index count, Range steps, Vec<T>* mixed) {
  constexpr Index kTogether = 8;  // sums, which hide each other's latency
  for (Index first = steps.begin; first < steps.end; first += kTogether) {
    const T* rows[kTogether];
    Vec<T> sums[kTogether] = {};
    PYRNN_UNROLL for (Index i = 0; i < kTogether; ++i) rows[i] = job.x[least(first + i, steps.end - 1)];
    for (Index channel = 0; channel < job.x.columns; ++channel) {
      const Vec<T> weight = load(job.filters[FilterRows::kMix + channel] + at, count);
      PYRNN_UNROLL for (Index i = 0; i < kTogether; ++i) sums[i] = fma(weight, broadcast(rows[i][channel]), sums[i]);
    }
    PYRNN_UNROLL for (Index i = 0; i < kTogether; ++i) mixed[first - steps.begin + i] = sums[i];
  }
}

/// Calls use(step, response) for each step, with the responses of `count` filters from `at`.
template <class T, class Use>
PYRNN_INLINE void each_response(const Filtering<T>& job, Index at, Index count, Use use) {
  using V = Vec<T>;
  using enum FilterRows::Row;
  constexpr Index kModes = FilterRows::kModes, kBlock = 64;
  const auto row = [&](Index index) PYRNN_LAMBDA { return load(job.filters[index] + at, count); };
  V pole_real[kModes], pole_imaginary[kModes], gain_real[kModes], gain_imaginary[kModes];
  PYRNN_UNROLL for (Index mode = 0; mode < kModes; ++mode) {
    pole_real[mode] = row(kPoleReal + mode);
    pole_imaginary[mode] = row(kPoleImaginary + mode);
    gain_real[mode] = row(kGainReal + mode);
    gain_imaginary[mode] = row(kGainImaginary + mode);
  }
  const V direct = row(kDirect);
  V real[kModes] = {}, imaginary[kModes] = {}, mixed[kBlock], origin{}, resting{};
  for (Index first = 0; first < job.x.rows; first += kBlock) {
    const Range steps{first, least(first + kBlock, job.x.rows)};
    mix_channels(job, at, count, steps, mixed);
    if (first == 0) {  // as if the first step had always been there, so that its level sets nothing ringing
      origin = mixed[0];
      resting = row(kLevel) * origin;
    }
    for (Index step = steps.begin; step < steps.end; ++step) {
      const V input = mixed[step - first] - origin;
      V response = fma(direct, input, resting);
      PYRNN_UNROLL for (Index mode = 0; mode < kModes; ++mode) {
        const V turned = pole_imaginary[mode] * real[mode];
        real[mode] = fma(pole_real[mode], real[mode], fma(-pole_imaginary[mode], imaginary[mode], input));
        imaginary[mode] = fma(pole_real[mode], imaginary[mode], turned);
        response = fma(-gain_imaginary[mode], imaginary[mode], fma(gain_real[mode], real[mode], response));
      }
      use(step, response);
    }
  }
}

template <class T>
void filter_responses(const Filtering<T>& job, Rows<T> responses) {
  for (Index at = 0; at < job.filters.columns; at += kLanes<T>) {
    const Index count = job.filters.columns - at;
    each_response(job, at, count,
                  [&](Index step, Vec<T> response) PYRNN_LAMBDA { store(responses[step] + at, response, count); });
  }
}

template <class T>
void filter_features(const Filtering<T>& job, Rows<T> features) {
  using V = Vec<T>;
  constexpr Index kThresholds = FilterRows::kThresholds;
  const V one = constant<V>(1), steps = broadcast(static_cast<T>(most(job.x.rows, 1)));
  for (Index at = 0; at < job.filters.columns; at += kLanes<T>) {
    const Index count = job.filters.columns - at;
    V thresholds[kThresholds], counts[kThresholds] = {}, ages[kThresholds] = {};
    PYRNN_UNROLL for (Index i = 0; i < kThresholds; ++i) {
      thresholds[i] = load(job.filters[FilterRows::kThreshold + i] + at, count);
    }
    each_response(job, at, count, [&](Index, V response) PYRNN_LAMBDA {
      PYRNN_UNROLL for (Index i = 0; i < kThresholds; ++i) {
        counts[i] += at_most(at_least(response - thresholds[i], V{}), one);
        ages[i] += counts[i];  // a step that was counted is one step older
      }
    });
    PYRNN_UNROLL for (Index i = 0; i < kThresholds; ++i) {
      store(features[i] + at, counts[i] / steps, count);
      store(features[kThresholds + i] + at, ages[i] / (at_least(counts[i], one) * steps), count);
    }
  }
}

}  // namespace pyrnn::PYRNN_ISA
