// The activations of the cells. Each one's slope follows from its output.
#pragma once

#include "cells/driver.hpp"

namespace pyrnn::PYRNN_ISA {

struct Tanh {
  static PYRNN_INLINE auto value(auto z) { return tanh(z); }
  static PYRNN_INLINE auto chain(auto y, auto dy) { return dy * tanh_slope(y); }
};

struct Sigmoid {
  static PYRNN_INLINE auto value(auto z) { return sigmoid(z); }
  static PYRNN_INLINE auto chain(auto y, auto dy) { return dy * sigmoid_slope(y); }
};

struct Relu {
  static PYRNN_INLINE auto value(auto z) { return at_least(z, decltype(z){}); }
  static PYRNN_INLINE auto chain(auto y, auto dy) { return y <= 0 ? decltype(y){} : dy; }
};

struct Identity {
  static PYRNN_INLINE auto value(auto z) { return z; }
  static PYRNN_INLINE auto chain(auto /*y*/, auto dy) { return dy; }
};

/// What a gated cell opens its gates and squashes its candidate with.
struct UsualFunctions {
  static PYRNN_INLINE auto gate(const auto& /*at*/, auto z) { return sigmoid(z); }
  static PYRNN_INLINE auto gate_slope(const auto& /*at*/, auto y) { return sigmoid_slope(y); }
  static PYRNN_INLINE auto squash(const auto& /*at*/, auto z) { return tanh(z); }
  static PYRNN_INLINE auto squash_slope(const auto& /*at*/, auto y) { return tanh_slope(y); }
};

/// Those that a step names, as models from Keras need. They are rare, so one cell branches in place of a dozen.
struct ChosenFunctions {
  template <class V>
  static PYRNN_INLINE V gate(const auto& at, V z) {
    if (at.step.gate_slope == 0) return sigmoid(z);
    return at_most(at_least(fma(z, broadcast(at.step.gate_slope), constant<V>(0.5)), V{}), constant<V>(1));
  }

  template <class V>
  static PYRNN_INLINE V gate_slope(const auto& at, V y) {
    if (at.step.gate_slope == 0) return sigmoid_slope(y);
    return sigmoid_slope(y) > 0 ? broadcast(at.step.gate_slope) : V{};
  }

  template <class V>
  static PYRNN_INLINE V squash(const auto& at, V z) {
    const Activation named = at.step.activation;
    return named == Activation::kTanh      ? tanh(z)
           : named == Activation::kRelu    ? Relu::value(z)
           : named == Activation::kSigmoid ? sigmoid(z)
                                           : z;
  }

  template <class V>
  static PYRNN_INLINE V squash_slope(const auto& at, V y) {
    const Activation named = at.step.activation;
    const V one = constant<V>(1);
    return named == Activation::kTanh      ? tanh_slope(y)
           : named == Activation::kRelu    ? Relu::chain(y, one)
           : named == Activation::kSigmoid ? sigmoid_slope(y)
                                           : one;
  }
};

}  // namespace pyrnn::PYRNN_ISA
