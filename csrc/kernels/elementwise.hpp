// Functions and arithmetic on each element, and their gradients.
#pragma once

#include "kernels/table.hpp"
#include "simd/activations.hpp"

namespace pyrnn::PYRNN_ISA {

template <class T>
void apply(Function function, T* y, const T* x, Index n) {
  using V = Vec<T>;
  const auto each = [&](auto of) PYRNN_LAMBDA {
    each_vector<T>({0, n}, [&](Index at, Index count) PYRNN_LAMBDA { store(y + at, of(load(x + at, count)), count); });
  };
  switch (function) {
    case Function::kRelu:
      return each([](V v) PYRNN_LAMBDA { return at_least(v, V{}); });
    case Function::kTanh:
      return each([](V v) PYRNN_LAMBDA { return tanh(v); });
    case Function::kSigmoid:
      return each([](V v) PYRNN_LAMBDA { return sigmoid(v); });
    case Function::kSilu:
      return each([](V v) PYRNN_LAMBDA { return v * sigmoid(v); });
    case Function::kExp:
      return each([](V v) PYRNN_LAMBDA { return unbounded_exp(v); });
    case Function::kLog:
      return each([](V v) PYRNN_LAMBDA { return log(v); });
    case Function::kAbs:
      return each([](V v) PYRNN_LAMBDA { return abs(v); });
  }
}

template <class T>
void apply_backward(Function function, T* dx, const T* kept, const T* dy, Index n) {
  using V = Vec<T>;
  const auto each = [&](auto of) PYRNN_LAMBDA {
    each_vector<T>({0, n}, [&](Index at, Index count) PYRNN_LAMBDA {
      store(dx + at, of(load(kept + at, count), load(dy + at, count)), count);
    });
  };
  switch (function) {
    case Function::kRelu:
      return each([](V y, V d) PYRNN_LAMBDA { return y <= 0 ? V{} : d; });
    case Function::kTanh:
      return each([](V y, V d) PYRNN_LAMBDA { return d * tanh_slope(y); });
    case Function::kSigmoid:
      return each([](V y, V d) PYRNN_LAMBDA { return d * sigmoid_slope(y); });
    case Function::kSilu:
      return each([](V x, V d) PYRNN_LAMBDA { return d * silu_slope(x, sigmoid(x)); });
    case Function::kExp:
      return each([](V y, V d) PYRNN_LAMBDA { return d * y; });
    case Function::kLog:
      return each([](V x, V d) PYRNN_LAMBDA { return d / x; });
    case Function::kAbs:
      return each([](V x, V d) PYRNN_LAMBDA { return x > 0 ? d : x < 0 ? -d : V{}; });
  }
}

template <class T>
void combine(Operator op, T* to, Operand<T> a, Operand<T> b, Index n) {
  using V = Vec<T>;
  const auto each = [&](auto of) PYRNN_LAMBDA {
    const V one_a = broadcast(*a.values), one_b = broadcast(*b.values);
    each_vector<T>({0, n}, [&](Index at, Index count) PYRNN_LAMBDA {
      const V left = a.repeated ? one_a : load(a.values + at, count);
      store(to + at, of(left, b.repeated ? one_b : load(b.values + at, count)), count);
    });
  };
  switch (op) {
    case Operator::kAdd:
      return each([](V left, V right) PYRNN_LAMBDA { return left + right; });
    case Operator::kSubtract:
      return each([](V left, V right) PYRNN_LAMBDA { return left - right; });
    case Operator::kMultiply:
      return each([](V left, V right) PYRNN_LAMBDA { return left * right; });
    case Operator::kDivide:
      return each([](V left, V right) PYRNN_LAMBDA { return left / right; });
  }
}

template <class T>
T total(const T* values, Index n) {
  Vec<T> sums{};
  each_vector<T>({0, n}, [&](Index at, Index count) PYRNN_LAMBDA { sums += load(values + at, count); });
  return sum(sums);
}

template <class T>
void softmax_backward(T* dx, const T* y, const T* dy, Index n) {
  Vec<T> sums{};
  each_vector<T>(
      {0, n}, [&](Index at, Index count) PYRNN_LAMBDA { sums = fma(load(y + at, count), load(dy + at, count), sums); });
  const T expected = sum(sums);
  each_vector<T>({0, n}, [&](Index at, Index count) PYRNN_LAMBDA {
    store(dx + at, load(y + at, count) * (load(dy + at, count) - expected), count);
  });
}

}  // namespace pyrnn::PYRNN_ISA
