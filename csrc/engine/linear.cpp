#include "engine/linear.hpp"

#include <algorithm>

namespace pyrnn {

template <class T>
Linear<T>::Linear(Matrix<const T> weight, const T* bias, bool trainable, Index threads)
    : inputs_(weight.columns), outputs_(weight.rows) {
  const Kernels<T>& k = kernels<T>();
  transposed_ = Buffer<T>(checked_product(round_up(outputs_, k.panel), inputs_));
  spread<T>(threads, 1, outputs_, true, [&](const Block& block) {
    k.pack_transposed(weight.slice(block.columns), transposed_.data() + block.columns.begin * inputs_);
  });
  if (trainable) {
    plain_ = Buffer<T>(checked_product(round_up(inputs_, k.panel), outputs_));
    const Buffer<const T*> rows = row_pointers(weight);
    spread<T>(threads, 1, inputs_, true, [&](const Block& block) {
      k.pack(rows.data(), outputs_, block.columns, plain_.data() + block.columns.begin * outputs_);
    });
  }
  if (bias) {
    bias_ = Grid<T>::zeros(1, outputs_);
    k.copy(bias_[0], bias, outputs_);
  }
}

template <class T>
void Linear<T>::forward(Rows<const T> x, Index rows, Rows<T> y, Range columns, bool reversed) const {
  kernels<T>().multiply({.m = rows,
                         .n = columns.size(),
                         .k = inputs_,
                         .a = x.data,
                         .a_row = x.stride,
                         .b = transposed_.data() + columns.begin * inputs_,
                         .seed = {bias_.from(0, columns.begin).data, 0},
                         .c = y.from(0, columns.begin),
                         .reversed = reversed});
}

template <class T>
void Linear<T>::backward(Rows<const T> dy, Index rows, Rows<T> dx, Range columns, bool reversed) const {
  kernels<T>().multiply({.m = rows,
                         .n = columns.size(),
                         .k = outputs_,
                         .a = dy.data,
                         .a_row = dy.stride,
                         .b = plain_.data() + columns.begin * outputs_,
                         .c = dx.from(0, columns.begin),
                         .reversed = reversed});
}

template <class T>
void Linear<T>::forward(Rows<const T> x, Matrix<T> y, Index threads) const {
  spread<T>(threads, y.rows, y.columns, y.columns > y.rows, [&](const Block& block) {
    forward(x.from(block.rows.begin), block.rows.size(), y.from(block.rows.begin), block.columns);
  });
}

template <class T>
void Linear<T>::backward(Rows<const T> dy, Matrix<T> dx, Index threads) const {
  spread<T>(threads, dx.rows, dx.columns, dx.columns > dx.rows, [&](const Block& block) {
    backward(dy.from(block.rows.begin), block.rows.size(), dx.from(block.rows.begin), block.columns);
  });
}

template <class T>
void weight_gradient(Matrix<const T> dy, const T* const* x, Matrix<T> d_weight, T* d_bias, bool accumulate,
                     Index threads) {
  constexpr Index kDepth = 128;  // rows of dy at a time: a panel of x and the lines of dy beside it fit in L1
  const Kernels<T>& k = kernels<T>();
  const Index chunks = most(1, ceil_div(dy.rows, kDepth));
  spread<T>(threads, d_weight.rows, d_weight.columns, d_weight.columns > d_weight.rows, [&](const Block& block) {
    const Buffer<T> panels(round_up(block.columns.size(), k.panel) * least(kDepth, dy.rows));
    const Rows<T> sums = d_weight.from(block.rows.begin, block.columns.begin);
    T* const bias_sums = d_bias && block.columns.begin == 0 ? d_bias + block.rows.begin : nullptr;
    if (bias_sums && !accumulate) std::fill_n(bias_sums, block.rows.size(), T{});
    for (Index chunk = 0; chunk < chunks; ++chunk) {
      const Range depth = part_of(dy.rows, chunk, chunks);
      const Matrix<const T> part{dy.from(depth.begin, block.rows.begin), depth.size(), block.rows.size()};
      k.pack(x + depth.begin, depth.size(), block.columns, panels.data());
      k.multiply({.m = block.rows.size(),
                  .n = block.columns.size(),
                  .k = depth.size(),
                  .a = part.data,
                  .a_row = 1,
                  .a_depth = part.stride,
                  .b = panels.data(),
                  .seed = accumulate || chunk > 0 ? sums : Rows<T>{},
                  .c = sums});
      if (bias_sums) k.add_rows(bias_sums, part);
    }
  });
}

template class Linear<float>;
template class Linear<double>;
template void weight_gradient(Matrix<const float>, const float* const*, Matrix<float>, float*, bool, Index);
template void weight_gradient(Matrix<const double>, const double* const*, Matrix<double>, double*, bool, Index);

}  // namespace pyrnn
