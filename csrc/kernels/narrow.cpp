// Fills a table of narrow kernels. The build compiles this file once for each dot-product instruction.
#include "kernels/narrow.hpp"

#include "kernels/gemm.hpp"
#include "simd/dots.hpp"

namespace pyrnn::PYRNN_ISA {
namespace {

constexpr Index kL = kLanes<float>;

/// Rounds to the nearest bfloat16, ties to even, in the low half of each lane.
PYRNN_INLINE Bits to_bfloat16(Floats v) {
  const auto bits = reinterpret_cast<Bits>(v);
  return v == v ? (bits + 0x7FFF + ((bits >> 16) & 1)) >> 16 : Bits{} + 0x7FC0;  // NOLINT(misc-redundant-expression)
}

/// Stores the low bits of each lane as `Narrow` values, after `at` earlier ones, up to a whole word past `count`.
template <class Narrow>
PYRNN_INLINE void store_narrow(float* words, Index at, Index count, Bits lanes) {
  const auto narrow = __builtin_convertvector(lanes, Vec<Narrow, kL * kBytes<Narrow>>);
  auto* to = reinterpret_cast<char*>(words) + at * kBytes<Narrow>;
  if (count == kL) std::memcpy(to, &narrow, sizeof narrow);
  else std::memcpy(to, &narrow, static_cast<std::size_t>(round_up(count * kBytes<Narrow>, 4)));
}

void narrow_bfloat16(Matrix<const float> from, Rows<float> words, float* /*scales*/, float* /*seeds*/) {
  for (Index row = 0; row < from.rows; ++row) {
    each_vector<float>({0, from.columns}, [&](Index at, Index count) PYRNN_LAMBDA {
      store_narrow<std::uint16_t>(words[row], at, count, to_bfloat16(load(from[row] + at, count)));
    });
  }
}

void pair(const float* first, const float* second, Index n, float* words) {
  each_vector<float>({0, n}, [&](Index at, Index count) PYRNN_LAMBDA {
    const Bits high = second ? to_bfloat16(load(second + at, count)) << 16 : Bits{};
    store(words + at, reinterpret_cast<Floats>(to_bfloat16(load(first + at, count)) | high), count);
  });
}

/// Each row has its own scale, so no row's result depends on the rest of its batch.
void narrow_int8(Matrix<const float> from, Rows<float> words, float* scales, float* seeds) {
  constexpr float kRounder = 0x1.8p23F;  // adding it leaves the nearest integer in the low bits
  constexpr std::uint32_t kRounderBits = 0x4B400000;
  for (Index row = 0; row < from.rows; ++row) {
    Floats peaks{}, poison{};
    Bits total{};
    each_vector<float>({0, from.columns}, [&](Index at, Index count) PYRNN_LAMBDA {
      const Floats v = load(from[row] + at, count);
      peaks = at_least(abs(v), peaks);
      poison += v * 0;  // a NaN must reach the scale
    });
    const float peak = largest(peaks) + sum(poison), factor = peak > 1e-30F ? 127 / peak : 0;
    scales[row] = peak / 127;
    each_vector<float>({0, from.columns}, [&](Index at, Index count) PYRNN_LAMBDA {
      const Bits whole = reinterpret_cast<Bits>(load(from[row] + at, count) * factor + kRounder) - kRounderBits;
      total += whole;
      store_narrow<Dot::Narrow>(words[row], at, count, whole + (seeds ? 0 : Dot::kInputOffset));
    });
    if (!seeds) continue;
    std::uint32_t seed = 0;
    for (Index lane = 0; lane < kL; ++lane) seed -= Dot::kInputOffset * total[lane];
    std::memcpy(seeds + row, &seed, sizeof seed);  // it cancels what the inputs' offset adds
  }
}

void widen(Matrix<float> sums, const float* row_scales, const float* column_scales, const float* bias) {
  for (Index row = 0; row < sums.rows; ++row) {
    each_vector<float>({0, sums.columns}, [&](Index at, Index count) PYRNN_LAMBDA {
      const auto total =
          __builtin_convertvector(reinterpret_cast<Vec<std::int32_t>>(load(sums[row] + at, count)), Floats);
      store(sums[row] + at, fma(total * row_scales[row], load(column_scales + at), bias ? load(bias + at) : Floats{}),
            count);
    });
  }
}

}  // namespace

extern constinit const NarrowKernels kNarrowKernels{
    PYRNN_ISA_NAME, 4 / kBytes<Dot::Narrow>, Dot::kInteger ? narrow_int8 : narrow_bfloat16,
    pair,           multiply<float, Dot>,    Dot::kInteger ? widen : nullptr};

}  // namespace pyrnn::PYRNN_ISA
