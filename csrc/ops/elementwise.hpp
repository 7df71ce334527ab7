// Functions, arithmetic and sums on whole matrices.
#pragma once

#include "ops/rows.hpp"
#include "runtime/memory.hpp"

namespace pyrnn {

/// Calls body(row, n) on runs of n elements that start at a row. Rows with no gaps between them are `joined` into
/// longer runs, so that narrow ones still fill the vectors.
template <class Body>
void each_run(Index rows, Index columns, bool joined, double cost, const Body& body) {
  constexpr Index kRun = 2048;
  const Index step = joined ? most(1, kRun / most(columns, 1)) : 1;
  if (columns == 0) return;
  each_row(ceil_div(rows, step), cost * copy_work(step * columns),
           [&](Index run) { body(run * step, least(step, rows - run * step) * columns); });
}

template <class T>
bool has_no_gaps(Matrix<const T> m) {
  return m.rows <= 1 || m.stride == m.columns;
}

/// Here and below, results have no gaps.
template <class T>
void apply(Function function, Matrix<const T> x, Rows<T> y) {
  each_run(x.rows, x.columns, has_no_gaps(x), 2,
           [&](Index row, Index n) { kernels<T>().apply(function, y[row], x[row], n); });
}

template <class T>
void apply_backward(Function function, Matrix<const T> kept, Matrix<const T> dy, Rows<T> dx) {
  each_run(dy.rows, dy.columns, has_no_gaps(kept) && has_no_gaps(dy), 2,
           [&](Index row, Index n) { kernels<T>().apply_backward(function, dx[row], kept[row], dy[row], n); });
}

/// An operand with one row is repeated down the result, and one with one column across it.
template <class T>
void combine(Operator op, Matrix<const T> a, Matrix<const T> b, Matrix<T> y) {
  const auto is_single = [](Matrix<const T> m) { return m.rows == 1 && m.columns == 1; };
  const auto joins = [&](Matrix<const T> m) {
    return is_single(m) || (m.rows == y.rows && m.columns == y.columns && has_no_gaps(m));
  };
  const auto operand = [&](Matrix<const T> m, Index row) {
    return Operand<T>{m[m.rows == 1 ? 0 : row], is_single(m) || m.columns < y.columns};
  };
  each_run(y.rows, y.columns, joins(a) && joins(b), 1.5,
           [&](Index row, Index n) { kernels<T>().combine(op, y[row], operand(a, row), operand(b, row), n); });
}

/// The sum of each row.
template <class T>
void sum_across(Matrix<const T> x, Rows<T> y) {
  each_row(x.rows, copy_work(x.columns), [&](Index row) { *y[row] = kernels<T>().total(x[row], x.columns); });
}

/// The sum of all, in float64.
template <class T>
double total(Matrix<const T> x) {
  constexpr Index kRun = 1024;  // short float32 sums keep their accuracy
  const Index step = has_no_gaps(x) ? most(1, kRun / most(x.columns, 1)) : 1;
  return sum_over_rows(ceil_div(x.rows, step), copy_work(step * x.columns), [&](Index run) {
    const Index n = least(step, x.rows - run * step) * x.columns;
    double sum = 0;
    for (Index at = 0; at < n; at += kRun) sum += kernels<T>().total(x[run * step] + at, least(kRun, n - at));
    return sum;
  });
}

/// The parts side by side.
template <class T>
void concatenate(std::span<const Matrix<const T>> parts, Matrix<T> y) {
  each_row(y.rows, copy_work(y.columns), [&](Index row) {
    for (T* to = y[row]; const Matrix<const T>& part : parts) {
      kernels<T>().copy(to, part[row], part.columns);
      to += part.columns;
    }
  });
}

}  // namespace pyrnn
