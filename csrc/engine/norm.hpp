// Layer normalisation of a product's rows, inside the time loop.
#pragma once

#include "engine/architecture.hpp"
#include "runtime/cpu.hpp"
#include "runtime/memory.hpp"

namespace pyrnn {

/// A copy of a gain and a bias; absent if there is no gain.
template <class T>
class Norm {
 public:
  static constexpr Index kMoments = 2;  // numbers that backward needs for each row, beside x

  Norm(const Affine<const T>& p, Index width) : width_(p.gain ? width : 0), weights_(Grid<T>::zeros(2, width_)) {
    if (p.gain) std::copy_n(p.gain, width, weights_[kGain]);
    if (p.gain && p.bias) std::copy_n(p.bias, width, weights_[kBias]);
  }

  explicit operator bool() const { return width_ > 0; }

  /// y may be x, and `moments` may be absent.
  void forward(Rows<const T> x, Index rows, Rows<T> y, Rows<T> moments) const {
    const auto normalize = kernels<T>().normalize;
    for (Index row = 0; row < rows; ++row) {
      const Moments<T> found = normalize(y[row], x[row], weights_[kGain], weights_[kBias], width_, kEpsilon);
      if (!moments) continue;
      moments[row][0] = found.mean;
      moments[row][1] = found.scale;
    }
  }

  /// dx may be dy. Adds to the gain and the bias of `d`.
  void backward(Rows<const T> x, Rows<const T> moments, Rows<const T> dy, Index rows, Rows<T> dx,
                const Affine<T>& d) const {
    const auto normalize_backward = kernels<T>().normalize_backward;
    for (Index row = 0; row < rows; ++row) {
      normalize_backward(dx[row], d.gain, d.bias, x[row], weights_[kGain], dy[row], width_,
                         {moments[row][0], moments[row][1]});
    }
  }

  void clear(const Affine<T>& d) const {
    for (T* sums : {d.gain, d.bias}) std::fill_n(sums, sums ? width_ : 0, T{});
  }

 private:
  enum : std::uint8_t { kGain, kBias };
  static constexpr T kEpsilon = static_cast<T>(1e-5);  // PyTorch's

  Index width_;
  Grid<T> weights_;
};

}  // namespace pyrnn
