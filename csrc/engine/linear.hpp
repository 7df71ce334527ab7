// y = x W^T + b and its gradients. Dense layers and every product of the time loop are made of this.
#pragma once

#include "runtime/cpu.hpp"
#include "runtime/memory.hpp"
#include "runtime/pool.hpp"

namespace pyrnn {

/// One thread's block of a matrix.
struct Block {
  Index member;
  Range rows, columns;
};

/// Calls body(block) on at most `threads` blocks of a matrix. With `by_columns`, rows are cut only when the panels of
/// columns run out, so that each thread keeps its own part of the weights in its own cache.
template <class T, class Body>
void spread(Index threads, Index rows, Index columns, bool by_columns, const Body& body) {
  if (threads == 1) return body(Block{0, {0, rows}, {0, columns}});
  constexpr Index kFewestRows = 6;
  const Index panel = kernels<T>().panel, panels = most(1, ceil_div(columns, panel));
  const Index row_groups = most(1, rows / kFewestRows);
  const Index across = least(panels, by_columns ? threads : most(1, threads / row_groups));
  const Index down = least(row_groups, threads / across);
  parallel_for(across * down, [&](Index member) {
    body(Block{member, part_of(rows, member / across, down), part_of(columns, member % across, across, panel)});
  });
}

/// A packed copy of W (outputs, inputs) and b. Only a `trainable` one can run backward.
template <class T>
class Linear {
 public:
  Linear(Matrix<const T> weight, const T* bias, bool trainable, Index threads = 1);

  Index inputs() const { return inputs_; }
  Index outputs() const { return outputs_; }
  bool trainable() const { return plain_.data() != nullptr; }

  /// The given columns of y = x W^T + b. They start at a panel, and may run into y's padding.
  void forward(Rows<const T> x, Index rows, Rows<T> y, Range columns, bool reversed = false) const;
  /// The given columns of dx = dy W.
  void backward(Rows<const T> dy, Index rows, Rows<T> dx, Range columns, bool reversed = false) const;

  /// All of y, or of dx, on up to `threads` threads.
  void forward(Rows<const T> x, Matrix<T> y, Index threads) const;
  void backward(Rows<const T> dy, Matrix<T> dx, Index threads) const;

 private:
  Index inputs_, outputs_;
  Buffer<T> transposed_, plain_;
  Grid<T> bias_;
};

/// dW = dy^T x and db = the sum of dy's rows; added to what is there if `accumulate`. `x` has a pointer a row.
template <class T>
void weight_gradient(Matrix<const T> dy, const T* const* x, Matrix<T> d_weight, T* d_bias, bool accumulate,
                     Index threads);

/// A pointer to each row.
template <class T>
Buffer<const T*> row_pointers(Matrix<const T> matrix) {
  Buffer<const T*> pointers(matrix.rows);
  for (Index row = 0; row < matrix.rows; ++row) pointers[row] = matrix[row];
  return pointers;
}

/// `columns`, rounded up to whole vectors: products are fastest when they may overrun into padding.
template <class T>
Index padded(Index columns) {
  const Index lanes = kernels<T>().lanes;
  return (columns + lanes - 1) & -lanes;
}

}  // namespace pyrnn
