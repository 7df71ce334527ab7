// Sums up each sequence by a bank of recurrent filters. No response is stored, so memory does not grow with length.
#pragma once

#include "ops/rows.hpp"

namespace pyrnn {

inline constexpr Index kFilterFeatures = 2 * FilterRows::kThresholds;

/// `filters` has a column for each filter. The first half read forwards, and the others backwards. A row of y is
/// (kFilterFeatures, filters).
template <class T>
void filter_bank(Matrix<const T> x, std::span<const Range> sequences, Matrix<const T> filters, Rows<T> y) {
  constexpr Index kGroup = 64;      // filters in a task, so that threads can share a single sequence
  constexpr double kStepWork = 40;  // of one filter, beside its mix
  const Index half = filters.columns / 2, groups = ceil_div(half, kGroup), count = std::ssize(sequences);
  const double steps = static_cast<double>(x.rows) / static_cast<double>(most(count, 1));
  each_row(count * 2 * groups, steps * kGroup * (kStepWork + static_cast<double>(x.columns)), [&](Index task) {
    const Index sequence = task / (2 * groups), within_half = task % groups * kGroup;
    const bool backwards = task / groups % 2 == 1;
    const Index first = (backwards ? half : 0) + within_half;
    Matrix<const T> rows = x.slice(sequences[static_cast<std::size_t>(sequence)]);
    if (backwards && rows.rows > 0) rows = {{rows[rows.rows - 1], -rows.stride}, rows.rows, rows.columns};
    const Matrix<const T> group{filters.from(0, first), filters.rows, least(kGroup, half - within_half)};
    kernels<T>().filter_features({rows, group}, {y[sequence] + first, filters.columns});
  });
}

}  // namespace pyrnn
