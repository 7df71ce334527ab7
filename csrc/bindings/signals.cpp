// Binds the operations on images, and the bank of recurrent filters.
#include "bindings/arrays.hpp"
#include "bindings/bind.hpp"
#include "bindings/gil.hpp"
#include "ops/filter_bank.hpp"
#include "ops/images.hpp"

namespace pyrnn::bindings {
namespace {

using py::handle;

/// The shape of the images that rows of so many numbers hold.
ImageShape image_shape(Index numbers, Index height, Index width) {
  if (height < 1 || width < 1 || numbers < 1 || numbers % height != 0 || numbers / height % width != 0)
    refuse("x", "must have rows that are images of this height and width");
  return {height, width, numbers / height / width};
}

template <class T>
Convolution2d<T> convolution(const Linear<T>& weights, ImageShape image, Index kernel) {
  if (kernel < 1 || checked_product(checked_product(kernel, kernel), image.channels) != weights.inputs())
    refuse("weights", "must have an input for each number of a square");
  return {weights, image, kernel};
}

template <class T>
MaxPooling2d<T> pooling(ImageShape image, Index size) {
  if (size < 1 || size > least(image.height, image.width)) refuse("size", "must fit in the image");
  return {image, size};
}

template <class T>
void bind_images(py::module_& module) {
  module.def("conv2d", [](const Linear<T>& weights, handle x_array, Index height, Index width, Index kernel) {
    const auto x = matrix<const T>(x_array, "x");
    const auto op = convolution(weights, image_shape(x.columns, height, width), kernel);
    const Output<T> y({x.rows, checked_product(height * width, weights.outputs())});
    interruptibly([&] { op.forward(x, y.rows()); });
    return y.object();
  });
  module.def("conv2d_backward",
             [](const Linear<T>& weights, handle x_array, Index height, Index width, Index kernel, handle dy_array) {
               const auto x = matrix<const T>(x_array, "x");
               const auto op = convolution(weights, image_shape(x.columns, height, width), kernel);
               const Index outputs = weights.outputs();
               const auto dy = matrix<const T>(dy_array, "dy", x.rows, checked_product(height * width, outputs));
               const Output<T> dx(weights.trainable(), {x.rows, x.columns});
               const Output<T> d_weight({outputs, weights.inputs()}), d_bias({outputs});
               interruptibly([&] { op.backward(x, dy, d_weight.data(), d_bias.data(), dx.rows()); });
               return py::make_tuple(dx.object(), d_weight.object(), d_bias.object());
             });
  module.def("max_pool2d", [](handle x_array, Index height, Index width, Index size) {
    const auto x = matrix<const T>(x_array, "x");
    const auto op = pooling<T>(image_shape(x.columns, height, width), size);
    const Output<T> y({x.rows, op.pooled().height * op.pooled().line()});
    interruptibly([&] { op.forward(x, y.rows()); });
    return y.object();
  });
  module.def("max_pool2d_backward",
             [](handle x_array, Index height, Index width, Index size, handle y_array, handle dy_array) {
               const auto x = matrix<const T>(x_array, "x");
               const auto op = pooling<T>(image_shape(x.columns, height, width), size);
               const auto y = matrix<const T>(y_array, "y", x.rows, op.pooled().height * op.pooled().line());
               const auto dy = matrix<const T>(dy_array, "dy", y.rows, y.columns);
               const Output<T> dx({x.rows, x.columns});
               interruptibly([&] { op.backward(x, y, dy, dx.rows()); });
               return dx.object();
             });
}

template <class T>
void bind_filter_bank(py::module_& module) {
  module.def("filter_bank", [](handle x_array, handle length_array, handle filter_array) {
    const auto x = matrix<const T>(x_array, "x");
    const auto filters = matrix<const T>(filter_array, "filters", FilterRows::kMix + x.columns);
    const std::vector<Range> sequences = ranges(length_array, "lengths", x.rows);
    if (filters.columns % 2 != 0) refuse("filters", "must be an even number");
    const Output<T> y({std::ssize(sequences), checked_product(kFilterFeatures, filters.columns)});
    interruptibly([&] { filter_bank<T>(x, sequences, filters, y.rows()); });
    return y.object();
  });
  module.def("filter_responses", [](handle x_array, handle filter_array) {
    const auto x = matrix<const T>(x_array, "x");
    const auto filters = matrix<const T>(filter_array, "filters", FilterRows::kMix + x.columns);
    const Output<T> y({x.rows, filters.columns});
    without_gil([&] {
      const FlushDenormals flush;
      kernels<T>().filter_responses({x, filters}, y.rows());
    });
    return y.object();
  });
}

}  // namespace

template <class T>
void bind_signals(py::module_& module) {
  bind_images<T>(module);
  bind_filter_bank<T>(module);
}

template void bind_signals<float>(py::module_&);
template void bind_signals<double>(py::module_&);

}  // namespace pyrnn::bindings
