// The gated recurrent unit, with gates r (reset), z (update) and n (candidate): h = (1 - z) n + z h_before.
#pragma once

#include "cells/driver.hpp"

namespace pyrnn::PYRNN_ISA {

struct GruParts {
  enum : std::uint8_t { kReset, kUpdate, kCandidate, kCandidateProduct };

  static PYRNN_INLINE void reset_and_update(const auto& at) {
    at.save(kReset, sigmoid(at.gate(kReset)));
    at.save(kUpdate, sigmoid(at.gate(kUpdate)));
  }

  static PYRNN_INLINE auto blend(const auto& at, auto candidate) {
    const auto n = tanh(candidate);
    at.save(kCandidate, n);
    return fma(at.saved(kUpdate), at.h_before() - n, n);
  }

  /// Returns the gradients of the update gate and the candidate, before their activations.
  static PYRNN_INLINE auto blend_backward(const auto& at, auto dh) {
    const auto z = at.saved(kUpdate), n = at.saved(kCandidate);
    const struct {
      decltype(dh) update, candidate;
    } d{dh * (at.h_before() - n) * sigmoid_slope(z), dh * (1 - z) * tanh_slope(n)};
    at.set_carry_h(dh * z);
    at.set_gradient(kUpdate, d.update);
    at.set_gradient(kCandidate, d.candidate);
    return d;
  }
};

/// PyTorch's form: n = tanh(U_n x + b_in + r (W_n h + b_hn)). The reset gate makes the gradient of the recurrent
/// product differ from the input's, so it has three gates of its own, after the input's three.
struct Gru : GruParts {
  static PYRNN_INLINE void gates(const auto& at) { reset_and_update(at); }

  static PYRNN_INLINE auto forward(const auto& at) {
    const auto product = at.product(kCandidate);
    at.save(kCandidateProduct, product);
    return blend(at, fma(at.saved(kReset), product, at.input(kCandidate)));
  }

  static PYRNN_INLINE void backward(const auto& at, auto dh) {
    constexpr int kRecurrent = 3;
    const auto r = at.saved(kReset);
    const auto d = blend_backward(at, dh);
    const auto dr = d.candidate * at.saved(kCandidateProduct) * sigmoid_slope(r);
    at.set_gradient(kReset, dr);
    at.set_gradient(kRecurrent + kReset, dr);
    at.set_gradient(kRecurrent + kUpdate, d.update);
    at.set_gradient(kRecurrent + kCandidate, d.candidate * r);
  }
};

/// The original form, n = tanh(U_n x + b_in + W_n (r h) + b_hn), takes two phases. The first hands on r h.
struct GruGates : GruParts {
  static PYRNN_INLINE auto forward(const auto& at) {
    reset_and_update(at);
    return at.saved(kReset) * at.masked(at.h_before());
  }

  static PYRNN_INLINE void backward(const auto& at, auto d_out) {
    const auto r = at.saved(kReset);
    at.set_gradient(kReset, d_out * at.masked(at.h_before()) * sigmoid_slope(r));
    at.set_carry_h(at.carry_h() + at.masked(d_out * r));
  }
};

struct GruCandidate : GruParts {
  static PYRNN_INLINE auto forward(const auto& at) { return blend(at, at.input(kCandidate) + at.product(0)); }
  static PYRNN_INLINE void backward(const auto& at, auto dh) { blend_backward(at, dh); }
};

}  // namespace pyrnn::PYRNN_ISA
