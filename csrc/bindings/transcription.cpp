// Binds CTC, and the convolutions of a transcriber's front end.
#include "bindings/arrays.hpp"
#include "bindings/bind.hpp"
#include "bindings/gil.hpp"
#include "ops/ctc.hpp"
#include "ops/frame_convolution.hpp"

namespace pyrnn::bindings {
namespace {

using py::handle;

template <class T>
FrameConvolution<T> convolution(const Linear<T>& weights, handle x_array, handle tap_array, Id count, Id kernel,
                                Id stride) {
  const auto x = matrix<const T>(x_array, "x");
  check_ids(elements<const Id>(tap_array, "taps", {kAny, kAny}), "taps", -1, x.rows);
  const auto taps = matrix<const Id>(tap_array, "taps");
  if (std::min<Index>({taps.columns, x.columns, count, kernel, stride}) < 1 || x.columns % count != 0)
    refuse("the bands' sizes", "must be at least 1, and fit the rows of x");
  if (checked_product(checked_product(taps.columns, kernel), x.columns / count) != weights.inputs())
    refuse("weights", "must have an input for each number of a patch");
  return {weights, {taps.columns, count, x.columns / count, kernel, stride}, x, taps};
}

}  // namespace

template <class T>
void bind_transcription(py::module_& module) {
  module.def("ctc", [](handle logit_array, handle length_array, handle label_array, handle label_length_array,
                       handle scale_array) {
    const std::vector<Index> lengths = lengths_of(length_array, "lengths");
    const std::vector<Index> label_lengths = lengths_of(label_length_array, "label lengths");
    if (label_lengths.size() != lengths.size()) refuse("label lengths", "must be as many as the lengths");
    const auto logits = matrix<T>(logit_array, "logits", checked_total(lengths));
    if (logits.columns == 0) refuse("logits", "must have a column for the blank");
    const auto labels = elements<const Id>(label_array, "labels", {checked_total(label_lengths)});
    check_ids(labels, "labels", 1, logits.columns);
    const T* scales = optional_elements<const T>(scale_array, "scales", {std::ssize(lengths)});
    const Output<double> losses({std::ssize(lengths)});
    interruptibly([&] { ctc(logits, ranges_of(lengths), labels, ranges_of(label_lengths), scales, losses.data()); });
    return losses.object();
  });
  module.def("convolve_frames", [](const Linear<T>& weights, handle x, handle taps, Id count, Id kernel, Id stride) {
    const auto op = convolution(weights, x, taps, count, kernel, stride);
    const Output<T> y({op.taps.rows, op.width()});
    interruptibly([&] { op.forward(y.data()); });
    return y.object();
  });
  module.def("convolve_frames_backward", [](const Linear<T>& weights, handle x, handle taps, Id count, Id kernel,
                                            Id stride, handle y_array, handle dy_array) {
    const auto op = convolution(weights, x, taps, count, kernel, stride);
    const T* const y = elements<const T>(y_array, "y", {op.taps.rows, op.width()}).data();
    const T* const dy = elements<const T>(dy_array, "dy", {op.taps.rows, op.width()}).data();
    const Output<T> dx(weights.trainable(), {op.x.rows, op.x.columns});
    const Output<T> d_weight({weights.outputs(), weights.inputs()}), d_bias({weights.outputs()});
    interruptibly([&] {
      op.weight_gradients(y, dy, d_weight.data(), d_bias.data());
      if (dx.rows()) op.input_gradient(y, dy, dx.rows());
    });
    return py::make_tuple(dx.object(), d_weight.object(), d_bias.object());
  });
}

template void bind_transcription<float>(py::module_&);
template void bind_transcription<double>(py::module_&);

}  // namespace pyrnn::bindings
