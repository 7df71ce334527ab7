// Products in bfloat16 and int8. Several narrow values share one 32-bit word, so a matrix of words goes through the
// same packing and the same micro-kernel as one of floats; only the multiply-add differs.
#pragma once

#include "kernels/table.hpp"

namespace pyrnn {

enum class Precision : std::uint8_t { kFull, kBfloat16, kInt8 };

/// Words are held in floats, which nothing but these kernels may compute with.
struct NarrowKernels {
  const char* name;
  Index per_word;

  /// Narrows rows to words. For int8 it also writes each row's scale, and for weights, the seed of their sums.
  void (*narrow)(Matrix<const float> from, Rows<float> words, float* scales, float* seeds);
  /// For bfloat16: each word holds a column of two rows. An absent `second` is zeros.
  void (*pair)(const float* first, const float* second, Index n, float* words);
  /// For int8 the sums are integers, which `widen` turns into scale_a * scale_b * sum + bias.
  void (*multiply)(const Product<float>&);
  void (*widen)(Matrix<float> sums, const float* row_scales, const float* column_scales, const float* bias);
};

inline constexpr Index kMaxInt8Depth = Index{1} << 17;  // 127 * 127 times this still fits 32 bits

}  // namespace pyrnn
