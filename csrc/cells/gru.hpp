// The gated recurrent unit, with gates r (reset), z (update) and n (candidate): h = (1 - z) n + z h_before.
#pragma once

#include "cells/functions.hpp"

namespace pyrnn::PYRNN_ISA {

struct GruParts {
  enum : std::uint8_t { kReset, kUpdate, kCandidate, kCandidateProduct };

  template <class F>
  static PYRNN_INLINE void reset_and_update(const auto& at) {
    at.save(kReset, F::gate(at, at.gate(kReset)));
    at.save(kUpdate, F::gate(at, at.gate(kUpdate)));
  }

  template <class F>
  static PYRNN_INLINE auto blend(const auto& at, auto candidate) {
    const auto n = F::squash(at, candidate);
    at.save(kCandidate, n);
    return fma(at.saved(kUpdate), at.h_before() - n, n);
  }

  /// Returns the gradients of the update gate and the candidate, before their activations.
  template <class F>
  static PYRNN_INLINE auto blend_backward(const auto& at, auto dh) {
    const auto z = at.saved(kUpdate), n = at.saved(kCandidate);
    const struct {
      decltype(dh) update, candidate;
    } d{dh * (at.h_before() - n) * F::gate_slope(at, z), dh * (1 - z) * F::squash_slope(at, n)};
    at.set_carry_h(dh * z);
    at.set_gradient(kUpdate, d.update);
    at.set_gradient(kCandidate, d.candidate);
    return d;
  }
};

/// PyTorch's form: n = tanh(U_n x + b_in + r (W_n h + b_hn)). The reset gate makes the gradient of the recurrent
/// product differ from the input's, so it has three gates of its own, after the input's three.
template <class F>
struct Gru : GruParts {
  static PYRNN_INLINE void gates(const auto& at) { reset_and_update<F>(at); }

  static PYRNN_INLINE auto forward(const auto& at) {
    const auto product = at.product(kCandidate);
    at.save(kCandidateProduct, product);
    return blend<F>(at, fma(at.saved(kReset), product, at.input(kCandidate)));
  }

  static PYRNN_INLINE void backward(const auto& at, auto dh) {
    constexpr int kRecurrent = 3;
    const auto r = at.saved(kReset);
    const auto d = blend_backward<F>(at, dh);
    const auto dr = d.candidate * at.saved(kCandidateProduct) * F::gate_slope(at, r);
    at.set_gradient(kReset, dr);
    at.set_gradient(kRecurrent + kReset, dr);
    at.set_gradient(kRecurrent + kUpdate, d.update);
    at.set_gradient(kRecurrent + kCandidate, d.candidate * r);
  }
};

/// The original form, n = tanh(U_n x + b_in + W_n (r h) + b_hn), takes two phases. The first hands on r h.
template <class F>
struct GruGates : GruParts {
  static PYRNN_INLINE auto forward(const auto& at) {
    reset_and_update<F>(at);
    return at.saved(kReset) * at.masked(at.h_before());
  }

  static PYRNN_INLINE void backward(const auto& at, auto d_out) {
    const auto r = at.saved(kReset);
    at.set_gradient(kReset, d_out * at.masked(at.h_before()) * F::gate_slope(at, r));
    at.set_carry_h(at.carry_h() + at.masked(d_out * r));
  }
};

template <class F>
struct GruCandidate : GruParts {
  static PYRNN_INLINE auto forward(const auto& at) { return blend<F>(at, at.input(kCandidate) + at.product(0)); }
  static PYRNN_INLINE void backward(const auto& at, auto dh) { blend_backward<F>(at, dh); }
};

}  // namespace pyrnn::PYRNN_ISA
