// Binds the operations that work on each element or each row alone.
#include "ops/elementwise.hpp"

#include "bindings/arrays.hpp"
#include "bindings/bind.hpp"
#include "bindings/gil.hpp"
#include "ops/normalization.hpp"

namespace pyrnn::bindings {
namespace {

using py::handle;

/// The size of a result along an axis, where a size of 1 repeats.
Index common_size(Index a, Index b) {
  if (a != b && a != 1 && b != 1) refuse("operands", "must have the same size, or size 1, along each axis");
  return a == 1 ? b : a;
}

template <class T>
void bind_arithmetic(py::module_& module) {
  module.def("apply", [](int function, handle x_array) {
    const auto x = matrix<const T>(x_array, "x");
    const Output<T> y({x.rows, x.columns});
    interruptibly([&] { apply(numbered(function, Function::kAbs), x, y.rows()); });
    return y.object();
  });
  module.def("apply_backward", [](int function, handle kept_array, handle dy_array) {
    const auto kept = matrix<const T>(kept_array, "kept"),
               dy = matrix<const T>(dy_array, "dy", kept.rows, kept.columns);
    const Output<T> dx({dy.rows, dy.columns});
    interruptibly([&] { apply_backward(numbered(function, Function::kAbs), kept, dy, dx.rows()); });
    return dx.object();
  });
  module.def("combine", [](int op, handle a_array, handle b_array) {
    const auto a = matrix<const T>(a_array, "a"), b = matrix<const T>(b_array, "b");
    const Index rows = common_size(a.rows, b.rows), columns = common_size(a.columns, b.columns);
    const Output<T> y({rows, columns});
    interruptibly([&] { combine<T>(numbered(op, Operator::kDivide), a, b, {y.rows(), rows, columns}); });
    return y.object();
  });
  module.def("sum_across", [](handle x_array) {
    const auto x = matrix<const T>(x_array, "x");
    const Output<T> y({x.rows, 1});
    interruptibly([&] { sum_across(x, y.rows()); });
    return y.object();
  });
  module.def("total", [](handle x_array) {
    const auto x = matrix<const T>(x_array, "x");
    double sum = 0;
    interruptibly([&] { sum = total(x); });
    return sum;
  });
  module.def("concatenate", [](const py::tuple& arrays) {
    std::vector<Matrix<const T>> parts;
    Index rows = kAny, columns = 0;
    for (const handle array : arrays) {
      rows = parts.emplace_back(matrix<const T>(array, "parts", rows)).rows;
      columns += parts.back().columns;
    }
    if (parts.empty()) refuse("parts", "must not be empty");
    const Output<T> y({rows, columns});
    interruptibly([&] { concatenate<T>(parts, {y.rows(), rows, columns}); });
    return y.object();
  });
}

template <class T>
void bind_normalization(py::module_& module) {
  module.def("layer_norm", [](handle x_array, handle gain_array, handle bias_array, T epsilon) {
    const auto x = matrix<const T>(x_array, "x");
    const T *gain = elements<const T>(gain_array, "gain", {x.columns}).data(),
            *bias = elements<const T>(bias_array, "bias", {x.columns}).data();
    const Output<T> y({x.rows, x.columns}), moments({x.rows, 2});
    interruptibly([&] { layer_norm(x, gain, bias, epsilon, y.rows(), moments.rows()); });
    return py::make_tuple(y.object(), moments.object());
  });
  module.def("layer_norm_backward", [](handle x_array, handle gain_array, handle moment_array, handle dy_array) {
    const auto x = matrix<const T>(x_array, "x"), dy = matrix<const T>(dy_array, "dy", x.rows, x.columns);
    const auto moments = matrix<const T>(moment_array, "moments", x.rows, 2);
    const T* gain = elements<const T>(gain_array, "gain", {x.columns}).data();
    if (x.columns == 0) refuse("x", "must have a column");
    const Output<T> dx({x.rows, x.columns}), d_gain({x.columns}), d_bias({x.columns});
    interruptibly([&] { layer_norm_backward<T>(x, gain, moments, dy, dx.rows(), d_gain.data(), d_bias.data()); });
    return py::make_tuple(dx.object(), d_gain.object(), d_bias.object());
  });
  module.def("softmax", [](handle x_array) {
    const auto x = matrix<const T>(x_array, "x");
    const Output<T> y({x.rows, x.columns});
    interruptibly([&] { softmax(x, y.rows()); });
    return y.object();
  });
  module.def("softmax_backward", [](handle y_array, handle dy_array) {
    const auto y = matrix<const T>(y_array, "y"), dy = matrix<const T>(dy_array, "dy", y.rows, y.columns);
    const Output<T> dx({y.rows, y.columns});
    interruptibly([&] { softmax_backward<T>(y, dy, dx.rows()); });
    return dx.object();
  });
}

}  // namespace

template <class T>
void bind_elementwise(py::module_& module) {
  bind_arithmetic<T>(module);
  bind_normalization<T>(module);
}

template void bind_elementwise<float>(py::module_&);
template void bind_elementwise<double>(py::module_&);

}  // namespace pyrnn::bindings
