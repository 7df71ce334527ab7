// The multiply-adds on words of narrow values. Each adds, in every lane, the dot product of a word of inputs and a word
// of weights. None saturates. The build names the one to compile as PYRNN_DOT.
#pragma once

#include "simd/vector.hpp"

namespace pyrnn::PYRNN_ISA {

using Floats = Vec<float>;
using Bits = Vec<std::uint32_t>;

struct Bfloat16Pairs {
  using Narrow = std::uint16_t;
  static constexpr bool kInteger = false;
  static constexpr std::uint32_t kInputOffset = 0;

  static PYRNN_INLINE Floats add(Floats sum, Floats x, Floats w) {
#if defined(__AVX512BF16__)
    asm("vdpbf16ps %2, %1, %0" : "+v"(sum) : "v"(x), "v"(w));
#elif defined(__ARM_FEATURE_BF16_VECTOR_ARITHMETIC)
    asm("bfdot %0.4s, %1.8h, %2.8h" : "+w"(sum) : "w"(x), "w"(w));
#else  // for tests
    const auto a = reinterpret_cast<Bits>(x), b = reinterpret_cast<Bits>(w);
    sum += reinterpret_cast<Floats>(a & 0xFFFF0000) * reinterpret_cast<Floats>(b & 0xFFFF0000);
    sum += reinterpret_cast<Floats>(a << 16) * reinterpret_cast<Floats>(b << 16);
#endif
    return sum;
  }
};

/// VNNI multiplies unsigned bytes by signed ones, so inputs are stored with 128 added.
struct OffsetByteQuads {
  using Narrow = std::uint8_t;
  static constexpr bool kInteger = true;
  static constexpr std::uint32_t kInputOffset = 128;

  static PYRNN_INLINE Floats add(Floats sum, Floats x, Floats w) {
#if defined(__AVX512VNNI__)
    asm("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(x), "v"(w));
    return sum;
#elif defined(__AVXVNNI__)
    asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum) : "x"(x), "x"(w));
    return sum;
#else  // for tests
    auto total = reinterpret_cast<Bits>(sum);
    PYRNN_UNROLL for (int shift = 0; shift < 32; shift += 8) {
      const auto weight = reinterpret_cast<Vec<std::int32_t> >(reinterpret_cast<Bits>(w) << shift) >> 24;
      total += (reinterpret_cast<Bits>(x) << shift >> 24) * reinterpret_cast<Bits>(weight);
    }
    return reinterpret_cast<Floats>(total);
#endif
  }
};

#if defined(__ARM_FEATURE_DOTPROD)
struct ByteQuads {
  using Narrow = std::uint8_t;
  static constexpr bool kInteger = true;
  static constexpr std::uint32_t kInputOffset = 0;

  static PYRNN_INLINE Floats add(Floats sum, Floats x, Floats w) {
    asm("sdot %0.4s, %1.16b, %2.16b" : "+w"(sum) : "w"(x), "w"(w));
    return sum;
  }
};
#endif

#if defined(__AVX2__)
/// Without VNNI the byte multiply saturates, so int8 values are stored in 16 bits.
struct ShortPairs {
  using Narrow = std::uint16_t;
  static constexpr bool kInteger = true;
  static constexpr std::uint32_t kInputOffset = 0;

  static PYRNN_INLINE Floats add(Floats sum, Floats x, Floats w) {
    Floats products;
    asm("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0" : "+v"(sum), "=&v"(products) : "v"(x), "v"(w));
    return sum;
  }
};
#endif

using Dot = PYRNN_DOT;

}  // namespace pyrnn::PYRNN_ISA
