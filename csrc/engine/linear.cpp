#include "engine/linear.hpp"

#include <algorithm>
#include <stdexcept>
#include <string>

namespace pyrnn {

template <class T>
Linear<T>::Linear(Matrix<const T> weight, const T* bias, bool trainable, Index threads, Precision precision)
    : inputs_(weight.columns), outputs_(weight.rows), precision_(precision) {
  if (precision != Precision::kFull && !std::is_same_v<T, float>)
    throw std::invalid_argument("narrow precisions take float32");
  if (precision == Precision::kInt8 && trainable) throw std::invalid_argument("int8 is for inference only");
  if (precision == Precision::kInt8 && inputs_ > kMaxInt8Depth)
    throw std::invalid_argument("int8 takes at most " + std::to_string(kMaxInt8Depth) + " inputs");
  transposed_ = Packed<T>::transposed(weight, precision, threads);
  if (trainable) plain_ = Packed<T>::plain(row_pointers(weight).data(), outputs_, {0, inputs_}, precision, threads);
  if (bias) {
    bias_ = Grid<T>::zeros(1, outputs_);
    kernels<T>().copy(bias_[0], bias, outputs_);
  }
}

template <class T>
void Linear<T>::forward(Rows<const T> x, Matrix<T> y, Index threads) const {
  spread_product<T>(threads, y.rows, y.columns, inputs_, [&](const Block& block) {
    forward(x.from(block.rows.begin), block.rows.size(), y.from(block.rows.begin), block.columns);
  });
}

template <class T>
void Linear<T>::backward(Rows<const T> dy, Matrix<T> dx, Index threads) const {
  spread_product<T>(threads, dx.rows, dx.columns, outputs_, [&](const Block& block) {
    backward(dy.from(block.rows.begin), block.rows.size(), dx.from(block.rows.begin), block.columns);
  });
}

template <class T>
void weight_gradient(Matrix<const T> dy, const T* const* x, Matrix<T> d_weight, T* d_bias, bool accumulate,
                     Index threads, Precision precision) {
  if (!narrow_kernels(precision)) precision = Precision::kFull;  // x is not a weight, so it need not be rounded
  const Kernels<T>& k = kernels<T>();
  const Index chunks = most(1, ceil_div(dy.rows, gradient_depth(d_weight.rows * d_weight.columns)));
  spread<T>(threads, d_weight.rows, d_weight.columns, d_weight.columns > d_weight.rows, [&](const Block& block) {
    const Rows<T> sums = d_weight.from(block.rows.begin, block.columns.begin);
    T* const bias_sums = d_bias && block.columns.begin == 0 ? d_bias + block.rows.begin : nullptr;
    if (bias_sums && !accumulate) std::fill_n(bias_sums, block.rows.size(), T{});
    for (Index chunk = 0; chunk < chunks; ++chunk) {
      if (chunk > 0) Interrupt::poll();
      const Range depth = part_of(dy.rows, chunk, chunks);
      const Matrix<const T> part{dy.from(depth.begin, block.rows.begin), depth.size(), block.rows.size()};
      Packed<T>::plain(x + depth.begin, depth.size(), block.columns, precision, 1)
          .multiply_transposed(part, accumulate || chunk > 0 ? sums : Rows<T>{},
                               {sums, block.rows.size(), block.columns.size()});
      if (bias_sums) k.add_rows(bias_sums, part);
    }
  });
}

template class Linear<float>;
template class Linear<double>;
template void weight_gradient(Matrix<const float>, const float* const*, Matrix<float>, float*, bool, Index, Precision);
template void weight_gradient(Matrix<const double>, const double* const*, Matrix<double>, double*, bool, Index,
                              Precision);

}  // namespace pyrnn
