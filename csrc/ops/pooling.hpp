// The mean, the sum or the maximum of each sequence's steps. An empty sequence gives zeros.
#pragma once

#include <algorithm>
#include <cmath>

#include "ops/rows.hpp"

namespace pyrnn {

enum class Pooling : std::uint8_t { kMean, kSum, kSqrtn, kMax };

/// What the sum of so many steps is divided by.
inline double divisor(Pooling kind, Index steps) {
  const auto count = static_cast<double>(steps);
  return kind == Pooling::kMean ? count : kind == Pooling::kSqrtn ? std::sqrt(count) : 1;
}

/// For the maximum, `steps` gets the step of each; otherwise it is absent.
template <class T>
void pool(Pooling kind, Matrix<const T> x, std::span<const Range> sequences, Rows<T> y, Rows<T> steps) {
  const Kernels<T>& k = kernels<T>();
  const Index count = std::ssize(sequences), width = x.columns;
  each_row(count, copy_work(x.rows * width / most(count, 1)), [&](Index i) {
    const Matrix<const T> rows = x.slice(sequences[static_cast<std::size_t>(i)]);
    std::fill_n(y[i], width, T{});
    if (steps) std::fill_n(steps[i], width, T{});
    if (rows.rows == 0) return;
    if (steps) {
      k.copy(y[i], rows[0], width);
      for (Index step = 1; step < rows.rows; ++step)
        k.running_max(y[i], steps[i], rows[step], width, static_cast<T>(step));
    } else {
      k.sum_down(y[i], rows, divisor(kind, rows.rows));
    }
  });
}

template <class T>
void pool_backward(Pooling kind, Rows<const T> dy, std::span<const Range> sequences, Rows<const T> steps,
                   Matrix<T> dx) {
  const Index count = std::ssize(sequences), width = dx.columns;
  each_row(count, copy_work(dx.rows * width / most(count, 1)), [&](Index i) {
    const Matrix<T> rows = dx.slice(sequences[static_cast<std::size_t>(i)]);
    if (rows.rows == 0) return;
    const T share = 1 / static_cast<T>(divisor(kind, rows.rows));
    if (steps) std::fill_n(rows[0], width, T{});
    else std::transform(dy[i], dy[i] + width, rows[0], [share](T d) { return d * share; });
    for (Index step = 1; step < rows.rows; ++step) kernels<T>().copy(rows[step], rows[0], width);
    for (Index column = 0; steps && column < width; ++column) {
      const auto best = static_cast<double>(steps[i][column]);
      if (best >= 0 && best < static_cast<double>(rows.rows)) rows[static_cast<Index>(best)][column] = dy[i][column];
    }
  });
}

}  // namespace pyrnn
