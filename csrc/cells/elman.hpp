// The Elman network: h = f(U x + W h_before + b).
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

template <class Activation>
struct Elman {
  static PYRNN_INLINE auto forward(const auto& at) { return Activation::value(at.gate(0)); }
  static PYRNN_INLINE void backward(const auto& at, auto dh) { at.set_gradient(0, Activation::chain(at.out(), dh)); }
};

}  // namespace pyrnn::PYRNN_ISA
