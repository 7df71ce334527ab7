// The mean, the sum or the maximum of each sequence's steps. An empty sequence gives zeros.
#pragma once

#include <algorithm>
#include <functional>

#include "ops/rows.hpp"

namespace pyrnn {

enum class Pooling : std::uint8_t { kMean, kSum, kMax };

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
      // In float64, or a long sequence's sum would stop growing; and in order, as a stream adds them.
      std::vector<double> sums(static_cast<std::size_t>(width));
      for (Index step = 0; step < rows.rows; ++step)
        std::transform(sums.begin(), sums.end(), rows[step], sums.begin(), std::plus{});
      const double divisor = kind == Pooling::kMean ? static_cast<double>(rows.rows) : 1;
      std::ranges::transform(sums, y[i], [&](double sum) { return static_cast<T>(sum / divisor); });
    }
  });
}

template <class T>
void pool_backward(Pooling kind, Rows<const T> dy, std::span<const Range> sequences, Rows<const T> steps,
                   Matrix<T> dx) {
  const Index count = std::ssize(sequences), width = dx.columns;
  each_row(count, copy_work(dx.rows * width / most(count, 1)), [&](Index i) {
    const Matrix<T> rows = dx.slice(sequences[static_cast<std::size_t>(i)]);
    const T share = kind == Pooling::kMean ? 1 / static_cast<T>(most(rows.rows, 1)) : 1;
    for (Index step = 0; step < rows.rows; ++step) {
      const T *from = dy[i], *best = steps.from(i).data;
      const auto now = static_cast<T>(step);
      if (best) std::transform(from, from + width, best, rows[step], [now](T d, T at) { return at == now ? d : 0; });
      else std::transform(from, from + width, rows[step], [share](T d) { return d * share; });
    }
  });
}

}  // namespace pyrnn
