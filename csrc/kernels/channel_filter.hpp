// Mamba's depthwise convolution and its activation. kernels/table.hpp has the equation.
#pragma once

#include "kernels/table.hpp"
#include "simd/activations.hpp"

namespace pyrnn::PYRNN_ISA {

/// The row that tap k reads at step t.
template <class T>
PYRNN_INLINE T* tapped_row(Rows<T> x, Rows<T> earlier, Index reach, Index t, Index k) {
  return t + k >= reach ? x[t + k - reach] : earlier[t + k];
}

/// Writes step t's sums, before the activation.
template <class T>
PYRNN_INLINE void sum_taps(const ChannelFilter<T>& f, Index t, Range channels, T* sums) {
  for (Index k = 0; k < f.taps.rows; ++k) {
    const T* x = tapped_row<const T>(f.x, f.earlier, f.taps.rows - 1, t, k) + channels.begin;
    const T *tap = f.taps[k] + channels.begin, *seed = k == 0 ? f.bias + channels.begin : sums;
    each_vector<T>({0, channels.size()}, [&](Index at, Index count) PYRNN_LAMBDA {
      store(sums + at, fma(load(x + at, count), load(tap + at, count), load(seed + at, count)), count);
    });
  }
}

template <class T>
void filter_channels(const ChannelFilter<T>& arguments, Rows<T> y) {
  const ChannelFilter<T> f = arguments;  // a copy that no store can alias
  for (Index t = 0; t < f.x.rows; ++t) {
    sum_taps(f, t, {0, f.x.columns}, y[t]);
    each_vector<T>({0, f.x.columns}, [&](Index at, Index count) PYRNN_LAMBDA {
      const Vec<T> total = load(y[t] + at, count);
      store(y[t] + at, total * sigmoid(total), count);
    });
  }
}

template <class T>
void filter_channels_backward(const ChannelFilter<T>& arguments, const ChannelFilterGradients<T>& gradients) {
  constexpr Index kTogether = 256;  // channels
  const ChannelFilter<T> f = arguments;
  const ChannelFilterGradients<T> d = gradients;
  const Index reach = f.taps.rows - 1;
  alignas(kVectorBytes) T d_sums[kTogether];
  for (Index t = 0; t < f.x.rows; ++t) {
    for (Index first = 0; first < f.x.columns; first += kTogether) {
      const Range channels{first, least(first + kTogether, f.x.columns)};
      sum_taps(f, t, channels, d_sums);
      each_vector<T>(channels, [&](Index at, Index count) PYRNN_LAMBDA {
        const Vec<T> total = load(d_sums + at - first, count);
        const Vec<T> d_total = load(d.y[t] + at, count) * silu_slope(total, sigmoid(total));
        store(d_sums + at - first, d_total);
        store(d.bias + at, load(d.bias + at, count) + d_total, count);
        store(d.x[t] + at, Vec<T>{}, count);
      });
      for (Index k = 0; k <= reach; ++k) {
        const T *x = tapped_row<const T>(f.x, f.earlier, reach, t, k), *tap = f.taps[k];
        T *dx = tapped_row(d.x, d.earlier, reach, t, k), *d_tap = d.taps[k];
        each_vector<T>(channels, [&](Index at, Index count) PYRNN_LAMBDA {
          const Vec<T> d_total = load(d_sums + at - first);
          store(d_tap + at, fma(d_total, load(x + at, count), load(d_tap + at, count)), count);
          store(dx + at, fma(d_total, load(tap + at, count), load(dx + at, count)), count);
        });
      }
    }
  }
}

}  // namespace pyrnn::PYRNN_ISA
