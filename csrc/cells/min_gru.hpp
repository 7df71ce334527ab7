// The minimal GRU, whose gates read only the input: h = (1 - z) h_before + z g(v).
#pragma once

#include "cells/driver.hpp"

namespace pyrnn::PYRNN_ISA {

/// g(v) is v + 1/2 from 0 up and sigmoid(v) below, so its own value says which side v was on.
struct MinGru {
  enum : std::uint8_t { kUpdate, kCandidate };

  static PYRNN_INLINE auto forward(const auto& at) {
    const auto z = sigmoid(at.input(kUpdate)), v = at.input(kCandidate), h = at.h_before();
    const auto g = v >= 0 ? v + constant<decltype(at.h_before())>(0.5) : sigmoid(v);
    at.save(kUpdate, z);
    at.save(kCandidate, g);
    return fma(z, g - h, h);
  }

  static PYRNN_INLINE void backward(const auto& at, auto dh) {
    const auto z = at.saved(kUpdate), g = at.saved(kCandidate), dg = dh * z;
    at.set_gradient(kUpdate, dh * (g - at.h_before()) * sigmoid_slope(z));
    at.set_gradient(kCandidate, g + g >= 1 ? dg : dg * sigmoid_slope(g));
    at.set_carry_h(dh - dg);
  }
};

}  // namespace pyrnn::PYRNN_ISA
