// A dense layer, y = x W^T + b, with an optional tanh.
#pragma once

#include "engine/linear.hpp"
#include "ops/rows.hpp"

namespace pyrnn {

template <class T>
Index dense_threads(const Linear<T>& weights, Index rows) {
  constexpr Index kFewestRows = 4;  // below this, reading the weights takes longer than multiplying them
  return threads_for(static_cast<double>(most(rows, kFewestRows)) *
                     static_cast<double>(weights.inputs() * padded<T>(weights.outputs())));
}

template <class T>
void dense(const Linear<T>& weights, Matrix<const T> x, bool tanh, Rows<T> y) {
  const FlushDenormals flush;
  spread_product<T>(
      dense_threads(weights, x.rows), x.rows, weights.outputs(), weights.inputs(), [&](const Block& block) {
        weights.forward(x.from(block.rows.begin), block.rows.size(), y.from(block.rows.begin), block.columns);
        for (Index row = block.rows.begin; tanh && row < block.rows.end; ++row) {
          T* const part = y[row] + block.columns.begin;
          kernels<T>().apply(Function::kTanh, part, part, block.columns.size());
        }
      });
}

template <class T>
struct DenseGradients {
  T *weight, *bias;
  bool accumulate;  // add to those two
  Rows<T> x;        // may be absent
};

/// `tanh_output` is forward's y if it applied tanh, and absent otherwise.
template <class T>
void dense_backward(const Linear<T>& weights, Matrix<const T> x, Rows<const T> tanh_output, Rows<const T> dy,
                    const DenseGradients<T>& d) {
  const FlushDenormals flush;
  const Index outputs = weights.outputs(), threads = dense_threads(weights, x.rows);
  const Grid<T> dz(x.rows, tanh_output ? outputs : 0);
  if (tanh_output) {
    each_row(x.rows, copy_work(outputs), [&](Index row) {
      kernels<T>().apply_backward(Function::kTanh, dz[row], tanh_output[row], dy[row], outputs);
    });
    dy = dz.from(0);
  }
  weight_gradient<T>({dy, x.rows, outputs}, row_pointers(x).data(), contiguous(d.weight, outputs, x.columns), d.bias,
                     d.accumulate, threads, weights.precision());
  if (d.x) weights.backward(dy, {d.x, x.rows, x.columns}, threads);
}

}  // namespace pyrnn
