// Long short-term memory: c = f c_before + i g, and h = o tanh(c).
#pragma once

#include "cells/driver.hpp"

namespace pyrnn::PYRNN_ISA {

/// With peepholes, gates i and f also see c_before and gate o sees c. The terms of the peepholes' gradients follow
/// the four gates' gradients, and the engine sums them over rows as it does for a bias.
template <bool Peephole>
struct Lstm {
  enum : std::uint8_t { kInput, kForget, kCandidate, kOutput, kGates };
  enum : std::uint8_t { kPeepInput, kPeepForget, kPeepOutput };

  static PYRNN_INLINE auto peep(const auto& at, int peephole, auto value, auto sum) {
    if constexpr (Peephole) return fma(at.peephole(peephole), value, sum);
    else return sum;
  }

  static PYRNN_INLINE void gates(const auto& at) {
    const auto c_before = at.c_before();
    const auto i = sigmoid(peep(at, kPeepInput, c_before, at.gate(kInput)));
    const auto f = sigmoid(peep(at, kPeepForget, c_before, at.gate(kForget)));
    const auto g = tanh(at.gate(kCandidate));
    at.save(kInput, i);
    at.save(kForget, f);
    at.save(kCandidate, g);
    at.set_c(fma(f, c_before, i * g));
  }

  static PYRNN_INLINE auto forward(const auto& at) {
    const auto c = at.c();
    const auto o = sigmoid(peep(at, kPeepOutput, c, at.gate(kOutput)));
    at.save(kOutput, o);
    return o * tanh(c);
  }

  static PYRNN_INLINE void backward(const auto& at, auto dh) {
    const auto i = at.saved(kInput), f = at.saved(kForget), g = at.saved(kCandidate), o = at.saved(kOutput);
    const auto c_before = at.c_before(), c = at.c(), squashed = tanh(c);
    const auto d_o = dh * sigmoid_slope(o) * squashed;
    const auto dc = peep(at, kPeepOutput, d_o, fma(dh * o, tanh_slope(squashed), at.carry_c()));
    const auto di = dc * (g * sigmoid_slope(i)), df = dc * (c_before * sigmoid_slope(f));
    at.set_gradient(kInput, di);
    at.set_gradient(kForget, df);
    at.set_gradient(kCandidate, dc * (i * tanh_slope(g)));
    at.set_gradient(kOutput, d_o);
    at.set_carry_c(peep(at, kPeepInput, di, peep(at, kPeepForget, df, dc * f)));
    at.report_delta_c(dc);
    if constexpr (Peephole) {
      at.set_gradient(int{kGates} + kPeepInput, di * c_before);
      at.set_gradient(int{kGates} + kPeepForget, df * c_before);
      at.set_gradient(int{kGates} + kPeepOutput, d_o * c);
    }
  }
};

/// h = o tanh(c), again, for padded rows: that is cheaper than the memory that keeping it would take.
template <class T>
void recall_h(Matrix<T> h, Rows<const T> saved, Index slot, Rows<const T> c) {
  for (Index row = 0; row < h.rows; ++row) {
    const T* o = saved[row] + Lstm<false>::kOutput * slot;
    for (Index at = 0; at < h.columns; at += kLanes<T>) store(h[row] + at, load(o + at) * tanh(load(c[row] + at)));
  }
}

/// The second phase of an LSTM with `proj_size`: h = W_hr (o tanh(c)). The product is all of it.
struct Projection {
  static PYRNN_INLINE auto forward(const auto& at) { return at.product(0); }
  static PYRNN_INLINE void backward(const auto& at, auto dh) { at.set_gradient(0, dh); }
};

}  // namespace pyrnn::PYRNN_ISA
