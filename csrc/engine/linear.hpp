// y = x W^T + b and its gradients. Dense layers and every product of the time loop are made of this.
#pragma once

#include "engine/packed.hpp"
#include "engine/spread.hpp"

namespace pyrnn {

/// A packed copy of W (outputs, inputs) and b. Only a `trainable` one can run backward.
template <class T>
class Linear {
 public:
  Linear() = default;
  Linear(Matrix<const T> weight, const T* bias, bool trainable, Index threads = 1,
         Precision precision = Precision::kFull);

  explicit operator bool() const { return outputs_ > 0; }
  Index inputs() const { return inputs_; }
  Index outputs() const { return outputs_; }
  bool trainable() const { return static_cast<bool>(plain_); }
  Precision precision() const { return precision_; }

  /// The given columns of y = x W^T + b. They start at a panel, and may run into y's padding.
  void forward(Rows<const T> x, Index rows, Rows<T> y, Range columns, bool reversed = false) const {
    transposed_.multiply(x, rows, bias_[0], y, columns, reversed);
  }
  /// The given columns of dx = dy W.
  void backward(Rows<const T> dy, Index rows, Rows<T> dx, Range columns, bool reversed = false) const {
    plain_.multiply(dy, rows, nullptr, dx, columns, reversed);
  }

  /// All of y, or of dx, on up to `threads` threads.
  void forward(Rows<const T> x, Matrix<T> y, Index threads) const;
  void backward(Rows<const T> dy, Matrix<T> dx, Index threads) const;

 private:
  Index inputs_ = 0, outputs_ = 0;
  Precision precision_ = Precision::kFull;
  Packed<T> transposed_, plain_;
  Grid<T> bias_;
};

/// How many rows of dy to add to the gradient of so many weights at a time. Few keep the operands in L1, but a
/// gradient that is too large for L2 should be visited less often.
constexpr Index gradient_depth(Index weights) { return weights < Index{1} << 18 ? 128 : 512; }

/// dW = dy^T x and db = the sum of dy's rows; added to what is there if `accumulate`. `x` has a pointer a row.
template <class T>
void weight_gradient(Matrix<const T> dy, const T* const* x, Matrix<T> d_weight, T* d_bias, bool accumulate,
                     Index threads, Precision precision = Precision::kFull);

/// `columns`, rounded up to whole vectors: products are fastest when they may overrun into padding.
template <class T>
Index padded(Index columns) {
  const Index lanes = kernels<T>().lanes;
  return (columns + lanes - 1) & -lanes;
}

}  // namespace pyrnn
