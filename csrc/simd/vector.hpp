// One vector type at the native width of the instruction set being compiled.
// The build defines PYRNN_ISA (the namespace) and PYRNN_VECTOR_BYTES for each set.
#pragma once

#include <cstring>
#include <type_traits>
#include <utility>

#include "common/views.hpp"

#if defined(__AVX512F__) && PYRNN_VECTOR_BYTES == 64
#define PYRNN_X86(name) _mm512_##name
#elif defined(__AVX2__) && PYRNN_VECTOR_BYTES == 32
#define PYRNN_X86(name) _mm256_##name
#elif defined(__SSE2__) && PYRNN_VECTOR_BYTES == 16
#define PYRNN_X86(name) _mm_##name
#elif defined(__aarch64__) && defined(PYRNN_NEON)
#include <arm_neon.h>
#endif
#ifdef PYRNN_X86
#include <immintrin.h>
#endif

#define PYRNN_UNROLL _Pragma("GCC unroll 32")
#define PYRNN_LAMBDA __attribute__((always_inline))

namespace pyrnn::PYRNN_ISA {

inline constexpr int kVectorBytes = PYRNN_VECTOR_BYTES;
#if PYRNN_VECTOR_BYTES == 64 || defined(__aarch64__)
inline constexpr int kRegisters = 32;
#else
inline constexpr int kRegisters = 16;
#endif

template <class T, int Bytes>
struct VectorOf {
  typedef T type __attribute__((vector_size(Bytes)));  // NOLINT(modernize-use-using): GCC drops the attribute
};
template <class T, int Bytes = kVectorBytes>
using Vec = typename VectorOf<T, Bytes>::type;
template <class V>
using Scalar = std::remove_cvref_t<decltype(V{}[0])>;
template <class V>
inline constexpr bool kSingle = sizeof(Scalar<V>) == 4;
template <class T>
inline constexpr Index kLanes = kVectorBytes / kBytes<T>;

/// Copies the bits with no arithmetic, since `value` may be a word of narrow values.
template <class T>
PYRNN_INLINE Vec<T> broadcast(T value) {
  return [&]<int... Lane>(std::integer_sequence<int, Lane...>) PYRNN_LAMBDA {
    return Vec<T>{(static_cast<void>(Lane), value)...};
  }(std::make_integer_sequence<int, kLanes<T>>{});
}

template <class V>
PYRNN_INLINE V constant(double value) {
  return broadcast(static_cast<Scalar<V>>(value));
}

template <class T>
PYRNN_INLINE Vec<T> load(const T* from) {
  Vec<T> v;
  std::memcpy(&v, from, sizeof v);
  return v;
}

template <class T>
PYRNN_INLINE void store(T* to, Vec<T> v) {
  // A typed store, unlike memcpy, tells the compiler that no pointer or counter changes.
  typedef T Unaligned __attribute__((vector_size(kVectorBytes), aligned(sizeof(T))));  // NOLINT(modernize-use-using)
  *reinterpret_cast<Unaligned*>(to) = v;
}

/// All bits set in the first `count` lanes.
template <class T>
PYRNN_INLINE auto first_lanes(Index count) {
  Vec<T> index;
  PYRNN_UNROLL for (int lane = 0; lane < kLanes<T>; ++lane) index[lane] = static_cast<T>(lane);
  return index < static_cast<T>(count);
}

/// Copies fewer than a vector's elements in pieces of fixed size, which need no call.
template <class T>
PYRNN_INLINE void copy_few(T* to, const T* from, Index count) {
  Index at = 0;
  PYRNN_UNROLL for (Index piece = kLanes<T> / 2; piece > 0; piece /= 2) {
    if (count & piece) {
      std::memcpy(to + at, from + at, static_cast<std::size_t>(piece) * sizeof(T));
      at += piece;
    }
  }
}

/// Reads at most `count` elements; the other lanes are zero.
template <class T>
PYRNN_INLINE Vec<T> load(const T* from, Index count) {
  if (count >= kLanes<T>) [[likely]]
    return load(from);
#if defined(PYRNN_X86) && PYRNN_VECTOR_BYTES == 64
  if constexpr (sizeof(T) == 4) return _mm512_maskz_loadu_ps(static_cast<__mmask16>((1U << count) - 1), from);
  else return _mm512_maskz_loadu_pd(static_cast<__mmask8>((1U << count) - 1), from);
#elif defined(PYRNN_X86) && PYRNN_VECTOR_BYTES == 32
  const auto mask = reinterpret_cast<__m256i>(first_lanes<T>(count));
  if constexpr (sizeof(T) == 4) return _mm256_maskload_ps(from, mask);
  else return _mm256_maskload_pd(from, mask);
#else
  T lanes[kLanes<T>] = {};
  copy_few(lanes, from, count);
  return load(lanes);
#endif
}

/// Writes at most `count` elements.
template <class T>
PYRNN_INLINE void store(T* to, Vec<T> v, Index count) {
  if (count >= kLanes<T>) [[likely]]
    return store(to, v);
#if defined(PYRNN_X86) && PYRNN_VECTOR_BYTES == 64
  if constexpr (sizeof(T) == 4) _mm512_mask_storeu_ps(to, static_cast<__mmask16>((1U << count) - 1), v);
  else _mm512_mask_storeu_pd(to, static_cast<__mmask8>((1U << count) - 1), v);
#else
  T lanes[kLanes<T>];  // AVX2's masked store is slower than this on AMD cores
  store(lanes, v);
  copy_few(to, lanes, count);
#endif
}

/// Calls body(at, count) for each vector of `range`. `count` is a constant but for the last, partial vector.
template <class T, class Body>
PYRNN_INLINE void each_vector(Range range, Body body) {
  Index at = range.begin;
  for (; at + kLanes<T> <= range.end; at += kLanes<T>) body(at, kLanes<T>);
  if (at < range.end) body(at, range.end - at);
}

/// a * b + c. The build forbids implicit contraction, so a value rounds alike in every loop that computes it.
template <class V>
PYRNN_INLINE V fma(V a, V b, V c) {
#if defined(PYRNN_X86) && PYRNN_VECTOR_BYTES > 16
  if constexpr (kSingle<V>) return PYRNN_X86(fmadd_ps)(a, b, c);
  else return PYRNN_X86(fmadd_pd)(a, b, c);
#elif defined(PYRNN_NEON)
  if constexpr (kSingle<V>) return vfmaq_f32(c, a, b);
  else return vfmaq_f64(c, a, b);
#else
  return a * b + c;
#endif
}

/// fma(a, b, sum), in sum's own register. Left to choose the form, GCC moves a tile's sums about and spills them.
template <class V>
PYRNN_INLINE V accumulated(V sum, V a, V b) {
#if defined(PYRNN_X86) && PYRNN_VECTOR_BYTES > 16
  if constexpr (kSingle<V>) asm("vfmadd231ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
  else asm("vfmadd231pd %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
  return sum;
#else
  return fma(a, b, sum);
#endif
}

/// The larger of the two; a NaN in `x` comes through.
template <class V>
PYRNN_INLINE V at_least(V x, V floor) {
#ifdef PYRNN_X86
  if constexpr (kSingle<V>) return PYRNN_X86(max_ps)(floor, x);
  else return PYRNN_X86(max_pd)(floor, x);
#else
  return floor > x ? floor : x;
#endif
}

/// The smaller of the two; a NaN in `x` comes through.
template <class V>
PYRNN_INLINE V at_most(V x, V ceiling) {
#ifdef PYRNN_X86
  if constexpr (kSingle<V>) return PYRNN_X86(min_ps)(ceiling, x);
  else return PYRNN_X86(min_pd)(ceiling, x);
#else
  return ceiling < x ? ceiling : x;
#endif
}

template <class V>
PYRNN_INLINE V abs(V x) {
  return at_least(x, -x);
}

template <class V>
PYRNN_INLINE V sqrt(V x) {
#ifdef PYRNN_X86
  if constexpr (kSingle<V>) return PYRNN_X86(sqrt_ps)(x);
  else return PYRNN_X86(sqrt_pd)(x);
#else
  PYRNN_UNROLL for (int lane = 0; lane < kLanes<Scalar<V>>; ++lane) {
    x[lane] = static_cast<Scalar<V>>(__builtin_sqrt(x[lane]));
  }
  return x;
#endif
}

/// Lane i of the result is lane Pick::lane(i) of a and b laid end to end.
template <class Pick, class V>
PYRNN_INLINE V shuffle(V a, V b) {
  return [&]<int... Lane>(std::integer_sequence<int, Lane...>) PYRNN_LAMBDA {
#ifdef __clang__
    return __builtin_shufflevector(a, b, Pick::lane(Lane)...);
#else
    return __builtin_shuffle(a, b, decltype(a < b){Pick::lane(Lane)...});
#endif
  }(std::make_integer_sequence<int, kLanes<Scalar<V>>>{});
}

template <int Distance>
struct Partner {
  static constexpr int lane(int i) { return i ^ Distance; }
};

/// Folds all lanes into one with `combine`, in a fixed order.
template <class V, class Combine, int Distance = kLanes<Scalar<V>> / 2>
PYRNN_INLINE Scalar<V> fold(V v, Combine combine) {
  if constexpr (Distance == 0) return v[0];
  else return fold<V, Combine, Distance / 2>(combine(v, shuffle<Partner<Distance>>(v, v)), combine);
}

template <class V>
PYRNN_INLINE Scalar<V> sum(V v) {
  return fold(v, [](V a, V b) PYRNN_LAMBDA { return a + b; });
}

template <class V>
PYRNN_INLINE Scalar<V> largest(V v) {
  return fold(v, [](V a, V b) PYRNN_LAMBDA { return at_least(a, b); });
}

}  // namespace pyrnn::PYRNN_ISA
