// Orthonormal rows, for first weights. LAPACK's QR would leave its BLAS threads spinning beside our pool.
#pragma once

#include <cmath>

#include "engine/linear.hpp"
#include "runtime/interrupt.hpp"

namespace pyrnn {

/// Gram-Schmidt in place, by halves, so that nearly all the work is matrix products. The rows must be independent.
// NOLINTNEXTLINE(misc-no-recursion): the depth is log2(rows)
inline void orthonormalize(Matrix<double> m) {
  Interrupt::poll();
  const Kernels<double>& k = kernels<double>();
  if (m.rows == 1) {
    const double scale = 1 / std::sqrt(k.sum_of_squares(m[0], m.columns));
    for (Index i = 0; i < m.columns; ++i) m[0][i] *= scale;
  }
  if (m.rows <= 1) return;
  const Matrix<double> done = m.slice({0, m.rows / 2}), rest = m.slice({m.rows / 2, m.rows});
  orthonormalize(done);
  {
    const Index threads = threads_for(static_cast<double>(done.rows * rest.rows) * static_cast<double>(m.columns));
    const Linear<double> basis(done, nullptr, true, threads);
    const Grid<double> overlap(rest.rows, done.rows), shadow(rest.rows, m.columns);
    basis.forward(rest, {overlap.from(0), rest.rows, done.rows}, threads);
    Interrupt::poll();
    basis.backward(overlap.from(0), {shadow.from(0), rest.rows, m.columns}, threads);
    for (Index row = 0; row < rest.rows; ++row) {
      for (Index i = 0; i < m.columns; ++i) rest[row][i] -= shadow[row][i];
    }
  }
  orthonormalize(rest);
}

}  // namespace pyrnn
