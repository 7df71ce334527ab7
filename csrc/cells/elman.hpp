// The Elman network: h = f(U x + W h_before + b).
#pragma once

#include "cells/functions.hpp"

namespace pyrnn::PYRNN_ISA {

template <class Function>
struct Elman {
  static PYRNN_INLINE auto forward(const auto& at) { return Function::value(at.gate(0)); }
  static PYRNN_INLINE void backward(const auto& at, auto dh) { at.set_gradient(0, Function::chain(at.out(), dh)); }
};

}  // namespace pyrnn::PYRNN_ISA
