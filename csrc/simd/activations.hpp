// exp, sigmoid, tanh and log on vectors. Worst relative error in float32: 1e-6 for tanh, and 1e-6 + 6e-8 |x| for
// exp and sigmoid; in float64 as many units in the last place. They saturate at any size and let NaN through.
#pragma once

#include <limits>
#include <numbers>

#include "simd/vector.hpp"

namespace pyrnn::PYRNN_ISA {

/// (2^f - 1) / f for |f| <= 1/2.
template <class V>
PYRNN_INLINE V exp2_slope(V f) {
  if constexpr (kSingle<V>) {  // minimax, relative error 4.4e-7
    const V square = f * f;    // in two halves, for a shorter chain of dependent instructions
    const V high = fma(constant<V>(0.0013333538), square, fma(constant<V>(0.0096662454), f, constant<V>(0.055505004)));
    return fma(high, square, fma(constant<V>(0.24022351), f, constant<V>(0.69314712)));
  } else {  // Taylor: the term of order n is ln(2)^n / n!
    constexpr int kOrder = 13;
    double term[kOrder + 1] = {1};
    PYRNN_UNROLL for (int n = 1; n <= kOrder; ++n) term[n] = term[n - 1] * std::numbers::ln2 / n;
    V p = broadcast(term[kOrder]);
    PYRNN_UNROLL for (int n = kOrder - 1; n > 0; --n) p = fma(p, f, broadcast(term[n]));
    return p;
  }
}

template <class V>
constexpr int kMantissaBits = std::numeric_limits<Scalar<V>>::digits - 1;
template <class V>
constexpr double kExponentBias = std::numeric_limits<Scalar<V>>::max_exponent - 1;

/// Adding this rounds to a whole number n, and leaves n's biased exponent in the low bits.
template <class V>
PYRNN_INLINE V rounder() {
  return constant<V>(1.5 * static_cast<double>(1ULL << kMantissaBits<V>) + kExponentBias<V>);
}

/// 2^n, from such a sum.
template <class V>
PYRNN_INLINE V power_of_two(V rounded) {
  using Bits = Vec<std::conditional_t<kSingle<V>, std::uint32_t, std::uint64_t>>;
  return reinterpret_cast<V>(reinterpret_cast<Bits>(rounded) << kMantissaBits<V>);
}

/// exp(Scale x) + Offset. With Offset = -1 nothing cancels near 0, which is what keeps tanh accurate there.
template <int Scale, int Offset, class V>
PYRNN_INLINE V exp_plus(V x) {
  constexpr double kToBase2 = Scale * std::numbers::log2e;
  constexpr double kLimit = kExponentBias<V> / (kToBase2 < 0 ? -kToBase2 : kToBase2);
  x = at_most(at_least(x, constant<V>(-kLimit)), constant<V>(kLimit));
  const V rounded = fma(x, constant<V>(kToBase2), rounder<V>());
  const V fraction = fma(x, constant<V>(kToBase2), rounder<V>() - rounded), power = power_of_two(rounded);
  if constexpr (Offset == -1) return fma(power * fraction, exp2_slope(fraction), power - 1);
  else return fma(power, fma(fraction, exp2_slope(fraction), constant<V>(1)), constant<V>(Offset));
}

template <class V>
PYRNN_INLINE V exp(V x) {
  return exp_plus<1, 0>(x);
}

template <class V>
PYRNN_INLINE V in_base_2(V exponent) {
  return exponent * constant<V>(std::numbers::log2e);
}

/// 2^x for x <= 0. AVX-512 can split x and scale by a power of two in one instruction each, at any size.
template <class V>
PYRNN_INLINE V exp2_of_negative(V x) {
#if defined(PYRNN_X86) && PYRNN_VECTOR_BYTES == 64
  if constexpr (kSingle<V>) {
    const V fraction = _mm512_reduce_ps(x, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC);
    return _mm512_scalef_ps(fma(fraction, exp2_slope(fraction), constant<V>(1)), x - fraction);
  }
#endif
  x = at_least(x, constant<V>(-kExponentBias<V>));
  const V rounded = x + rounder<V>(), fraction = x + (rounder<V>() - rounded);
  return power_of_two(rounded) * fma(fraction, exp2_slope(fraction), constant<V>(1));
}

template <class V>
PYRNN_INLINE V sigmoid(V x) {
  return 1 / exp_plus<-1, 1>(x);
}

template <class V>
PYRNN_INLINE V tanh(V x) {
  const V e = exp_plus<2, -1>(x);
  return e / (e + 2);
}

/// The derivatives, from the functions' own outputs.
template <class V>
PYRNN_INLINE V sigmoid_slope(V y) {
  return y * (1 - y);
}

template <class V>
PYRNN_INLINE V tanh_slope(V y) {
  return fma(-y, y, constant<V>(1));
}

/// log(1 + x) for x in [-1/2, 1], as 2 atanh(x / (2 + x)).
template <class V>
PYRNN_INLINE V log1p_unit(V x) {
  const V z = x / (2 + x);
  V series{};
  PYRNN_UNROLL for (int n = kSingle<V> ? 13 : 33; n > 0; n -= 2) series = fma(series, z * z, constant<V>(2.0 / n));
  return series * z;
}

/// log(1 + exp(x)), whose slope is sigmoid(x).
template <class V>
PYRNN_INLINE V softplus(V x) {
  return at_least(x, V{}) + log1p_unit(exp(-abs(x)));
}

/// The slope of x sigmoid(x), given that sigmoid.
template <class V>
PYRNN_INLINE V silu_slope(V x, V gate) {
  return fma(x, sigmoid_slope(gate), gate);
}

/// exp that goes on to the largest number and to infinity.
template <class V>
PYRNN_INLINE V unbounded_exp(V x) {
  const auto large = x > 64;
  const V e = exp(large ? x / 2 : x);
  return large ? e * e : e;
}

/// With x = m 2^e and m between sqrt(1/2) and sqrt(2), log(x) = e log(2) + log(m).
template <class V>
PYRNN_INLINE V log(V x) {
  using Limits = std::numeric_limits<Scalar<V>>;
  using Bits = decltype(x < x);
  constexpr int kMantissa = kMantissaBits<V>;
  const auto bits = reinterpret_cast<Bits>(abs(x));
  const Bits exponent = (bits - reinterpret_cast<Bits>(constant<V>(1 / std::numbers::sqrt2))) >> kMantissa;
  const V mantissa = reinterpret_cast<V>(bits - exponent * (Scalar<Bits>{1} << kMantissa));
  const V finite = fma(__builtin_convertvector(exponent, V), constant<V>(std::numbers::ln2), log1p_unit(mantissa - 1));
  const V at_most_zero = x == 0 ? broadcast(-Limits::infinity()) : broadcast(Limits::quiet_NaN());
  return x > 0 ? (x == Limits::infinity() ? x : finite) : at_most_zero;
}

}  // namespace pyrnn::PYRNN_ISA
