// Long short-term memory: c = f c_before + i g, and h = o tanh(c).
#pragma once

#include "cells/functions.hpp"

namespace pyrnn::PYRNN_ISA {

struct LstmParts {
  enum : std::uint8_t { kInput, kForget, kCandidate, kOutput, kGates };

  /// From the gates before their activations.
  template <class F>
  static PYRNN_INLINE void update_c(const auto& at, auto input, auto forget) {
    const auto i = F::gate(at, input), f = F::gate(at, forget), g = F::squash(at, at.gate(kCandidate));
    const auto c = fma(f, at.c_before(), i * g);
    at.save(kInput, i);
    at.save(kForget, f);
    at.save(kCandidate, g);
    at.set_c(c);
  }

  /// Returns the gradients of the input gate, the forget gate and c_before.
  template <class F>
  static PYRNN_INLINE auto update_c_backward(const auto& at, auto dc) {
    const auto i = at.saved(kInput), f = at.saved(kForget), g = at.saved(kCandidate);
    const struct {
      decltype(dc) input, forget, c_before;
    } d{dc * (g * F::gate_slope(at, i)), dc * (at.c_before() * F::gate_slope(at, f)), dc * f};
    at.set_gradient(kInput, d.input);
    at.set_gradient(kForget, d.forget);
    at.set_gradient(kCandidate, dc * (i * F::squash_slope(at, g)));
    at.report_delta_c(dc);
    return d;
  }
};

/// With peepholes, gates i and f also see c_before and gate o sees c. The terms of the peepholes' gradients follow
/// the four gates' gradients, and the engine sums them over rows as it does for a bias.
template <class F, bool Peephole>
struct Lstm : LstmParts {
  enum : std::uint8_t { kPeepInput, kPeepForget, kPeepOutput };

  static PYRNN_INLINE auto peep(const auto& at, int peephole, auto value, auto sum) {
    if constexpr (Peephole) return fma(at.peephole(peephole), value, sum);
    else return sum;
  }

  static PYRNN_INLINE void gates(const auto& at) {
    const auto c_before = at.c_before();
    update_c<F>(at, peep(at, kPeepInput, c_before, at.gate(kInput)), peep(at, kPeepForget, c_before, at.gate(kForget)));
  }

  static PYRNN_INLINE auto forward(const auto& at) {
    const auto c = at.c();
    const auto o = F::gate(at, peep(at, kPeepOutput, c, at.gate(kOutput)));
    at.save(kOutput, o);
    return o * F::squash(at, c);
  }

  static PYRNN_INLINE void backward(const auto& at, auto dh) {
    const auto o = at.saved(kOutput), c_before = at.c_before(), c = at.c(), squashed = F::squash(at, c);
    const auto d_o = dh * F::gate_slope(at, o) * squashed;
    const auto d =
        update_c_backward<F>(at, peep(at, kPeepOutput, d_o, fma(dh * o, F::squash_slope(at, squashed), at.carry_c())));
    at.set_gradient(kOutput, d_o);
    at.set_carry_c(peep(at, kPeepInput, d.input, peep(at, kPeepForget, d.forget, d.c_before)));
    if constexpr (Peephole) {
      at.set_gradient(int{kGates} + kPeepInput, d.input * c_before);
      at.set_gradient(int{kGates} + kPeepForget, d.forget * c_before);
      at.set_gradient(int{kGates} + kPeepOutput, d_o * c);
    }
  }
};

/// Under layer norm, h = o tanh(LN(c)) takes two phases, since the norm needs all of c. The first hands c on.
struct LstmState : LstmParts {
  static PYRNN_INLINE auto forward(const auto& at) {
    update_c<UsualFunctions>(at, at.gate(kInput), at.gate(kForget));
    at.save(kOutput, sigmoid(at.gate(kOutput)));
    return at.c();
  }

  static PYRNN_INLINE void backward(const auto& at, auto dc) {
    at.set_carry_c(update_c_backward<UsualFunctions>(at, dc + at.carry_c()).c_before);
  }
};

/// Its product is LN(c), whose slot and gradient follow those of the gates.
struct LstmOutput : LstmParts {
  static PYRNN_INLINE auto forward(const auto& at) {
    const auto squashed = tanh(at.product(0));
    at.save(kGates, squashed);
    return at.saved(kOutput) * squashed;
  }

  static PYRNN_INLINE void backward(const auto& at, auto dh) {
    const auto o = at.saved(kOutput), squashed = at.saved(kGates);
    at.set_gradient(kOutput, dh * sigmoid_slope(o) * squashed);
    at.set_gradient(kGates, dh * o * tanh_slope(squashed));
  }
};

/// h = o tanh(c), again, for padded rows: that is cheaper than the memory that keeping it would take.
template <class T>
void recall_h(Matrix<T> h, Rows<const T> saved, Index slot, Rows<const T> c) {
  for (Index row = 0; row < h.rows; ++row) {
    const T* o = saved[row] + LstmParts::kOutput * slot;
    for (Index at = 0; at < h.columns; at += kLanes<T>) store(h[row] + at, load(o + at) * tanh(load(c[row] + at)));
  }
}

/// The second phase of an LSTM with `proj_size`: h = W_hr (o tanh(c)). The product is all of it.
struct Projection {
  static PYRNN_INLINE auto forward(const auto& at) { return at.product(0); }
  static PYRNN_INLINE void backward(const auto& at, auto dh) { at.set_gradient(0, dh); }
};

}  // namespace pyrnn::PYRNN_ISA
