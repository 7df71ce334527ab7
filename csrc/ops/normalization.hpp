// Layer normalisation and softmax: each row is rescaled by its own values alone.
#pragma once

#include "ops/losses.hpp"
#include "runtime/memory.hpp"

namespace pyrnn {

/// Each row of `moments` gets that row's mean and scale, for backward.
template <class T>
void layer_norm(Matrix<const T> x, const T* gain, const T* bias, T epsilon, Rows<T> y, Rows<T> moments) {
  each_row(x.rows, 2 * copy_work(x.columns + 64), [&](Index row) {
    const Moments<T> found = kernels<T>().normalize(y[row], x[row], gain, bias, x.columns, epsilon);
    moments[row][0] = found.mean;
    moments[row][1] = found.scale;
  });
}

template <class T>
void layer_norm_backward(Matrix<const T> x, const T* gain, Rows<const T> moments, Rows<const T> dy, Rows<T> dx,
                         T* d_gain, T* d_bias) {
  const Kernels<T>& k = kernels<T>();
  const Index parts = threads_for(3 * copy_work(x.rows * (x.columns + 64)));
  const auto gains = Grid<T>::zeros(parts, x.columns), biases = Grid<T>::zeros(parts, x.columns);
  parallel_for(parts, [&](Index part) {
    const Range rows = part_of(x.rows, part, parts);
    for (Index row = rows.begin; row < rows.end; ++row) {
      k.normalize_backward(dx[row], gains[part], biases[part], x[row], gain, dy[row], x.columns,
                           {moments[row][0], moments[row][1]});
    }
  });
  std::fill_n(d_gain, x.columns, T{});
  std::fill_n(d_bias, x.columns, T{});
  k.add_rows(d_gain, {gains.from(0), parts, x.columns});
  k.add_rows(d_bias, {biases.from(0), parts, x.columns});
}

template <class T>
void softmax(Matrix<const T> x, Rows<T> y) {
  each_row(x.rows, softmax_work(x.columns), [&](Index row) {
    kernels<T>().copy(y[row], x[row], x.columns);
    kernels<T>().softmax(y[row], x.columns, 1);
  });
}

template <class T>
void softmax_backward(Matrix<const T> y, Rows<const T> dy, Rows<T> dx) {
  each_row(y.rows, 2 * copy_work(y.columns),
           [&](Index row) { kernels<T>().softmax_backward(dx[row], y[row], dy[row], y.columns); });
}

}  // namespace pyrnn
