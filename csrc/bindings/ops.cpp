// Binds the operations around the recurrent layers.
#include "bindings/arrays.hpp"
#include "bindings/bind.hpp"
#include "bindings/gil.hpp"
#include "ops/attention.hpp"
#include "ops/convolution.hpp"
#include "ops/dense.hpp"
#include "ops/dropout.hpp"
#include "ops/embedding.hpp"
#include "ops/losses.hpp"
#include "ops/optimizer.hpp"
#include "ops/pooling.hpp"

namespace pyrnn::bindings {
namespace {

using py::handle;

/// A (rows, features) array of ids, where -1 means none.
Matrix<const Id> id_matrix(handle object, Index limit) {
  check_ids(elements<const Id>(object, "ids", {kAny, kAny}), "ids", -1, limit);
  const Matrix<const Id> ids = matrix<const Id>(object, "ids");
  if (ids.columns == 0) refuse("ids", "must have a column");
  return ids;
}

template <class T>
void bind_dense(py::module_& module) {
  const auto make = [](handle weight_array, handle bias_array, bool trainable, Precision precision) {
    const auto weight = matrix<const T>(weight_array, "weight");
    const T* bias = optional_elements<const T>(bias_array, "bias", {weight.rows});
    return without_gil([&] {
      return Linear<T>(weight, bias, trainable, threads_for(copy_work(weight.rows * weight.columns)), precision);
    });
  };
  const auto forward = [](const Linear<T>& weights, handle x_array, bool tanh) {
    const auto x = matrix<const T>(x_array, "x", kAny, weights.inputs());
    const Output<T> y({x.rows, weights.outputs()});
    interruptibly([&] { dense(weights, x, tanh, y.rows()); });
    return y.object();
  };
  // Returns dx, and the weight's and the bias's gradients; those are added to `sums` if it is given.
  const auto backward = [](const Linear<T>& weights, handle x_array, handle y_array, handle dy_array,
                           const py::object& sums) {
    const Index inputs = weights.inputs(), outputs = weights.outputs();
    const auto x = matrix<const T>(x_array, "x", kAny, inputs);
    const auto y = optional_matrix<const T>(y_array, "y", x.rows, outputs);
    const auto dy = matrix<const T>(dy_array, "dy", x.rows, outputs);
    const Output<T> dx(weights.trainable(), {x.rows, inputs});
    const py::tuple d =
        sums.is_none() ? py::tuple(py::make_tuple(Output<T>({outputs, inputs}).object(), Output<T>({outputs}).object()))
                       : py::tuple(sums);
    const DenseGradients<T> gradients{elements<T>(d[0], "weight", {outputs, inputs}).data(),
                                      elements<T>(d[1], "bias", {outputs}).data(), !sums.is_none(), dx.rows()};
    interruptibly([&] { dense_backward<T>(weights, x, y, dy, gradients); });
    return py::make_tuple(dx.object(), d);
  };
  py::class_<Linear<T>>(module, "Linear")
      .def(py::init(make))
      .def_property_readonly("trainable", &Linear<T>::trainable)
      .def("forward", forward)
      .def("backward", backward);
}

template <class T>
void bind_embedding(py::module_& module) {
  module.def("embed", [](handle table_array, handle id_array) {
    const auto table = matrix<const T>(table_array, "table");
    const auto ids = id_matrix(id_array, table.rows);
    const Output<T> y({ids.rows, table.columns});
    interruptibly([&] { embed(table, ids, y.rows()); });
    return y.object();
  });
  module.def("embed_backward", [](handle id_array, handle dy_array, Index table_rows) {
    const auto ids = id_matrix(id_array, table_rows);
    const auto dy = matrix<const T>(dy_array, "dy", ids.rows);
    const Output<T> d_table({table_rows, dy.columns});
    interruptibly([&] { embed_backward<T>(ids, dy, {d_table.rows(), table_rows, dy.columns}); });
    return d_table.object();
  });
  module.def("dropout", [](handle x_array, double rate, std::uint64_t seed) {
    const auto x = matrix<const T>(x_array, "x");
    const Output<T> y({x.rows, x.columns});
    interruptibly([&] { dropout(x, rate, seed, y.rows()); });
    return y.object();
  });
}

template <class T>
void bind_convolution(py::module_& module) {
  module.def("tapped_rows", [](handle lengths, handle output_lengths, Id count, Id stride, Id dilation, Id first) {
    const std::vector<Range> sequences = ranges(lengths, "lengths");
    const std::vector<Index> outputs = lengths_of(output_lengths, "output lengths");
    if (outputs.size() != sequences.size()) refuse("output lengths", "must be as many as the lengths");
    if (!sequences.empty() && sequences.back().end > std::numeric_limits<Id>::max()) refuse("lengths", "are too long");
    const Output<Id> rows({checked_product(checked_total(outputs), count), 1});
    without_gil([&] { tapped_rows(sequences, outputs, {count, stride, dilation, first}, rows.data()); });
    return rows.object();
  });
  module.def("transpose_each", [](handle array) {
    const T* from = elements<const T>(array, "matrices", {kAny, kAny, kAny}).data();
    const auto* shape = py::reinterpret_borrow<py::array>(array).shape();
    const Index matrices = shape[0], rows = shape[1], columns = shape[2];
    const Output<T> to({matrices, columns, rows});
    without_gil([&] { transpose_each(from, matrices, rows, columns, to.data()); });
    return to.object();
  });
}

template <class T>
void bind_pooling(py::module_& module) {
  module.def("pool", [](int number, handle x_array, handle lengths) {
    const Pooling kind = numbered(number, Pooling::kMax);
    const auto x = matrix<const T>(x_array, "x");
    const std::vector<Range> sequences = ranges(lengths, "lengths", x.rows);
    const Output<T> y({std::ssize(sequences), x.columns}),
        steps(kind == Pooling::kMax, {std::ssize(sequences), x.columns});
    interruptibly([&] { pool(kind, x, sequences, y.rows(), steps.rows()); });
    return py::make_tuple(y.object(), steps.object());
  });
  module.def("pool_backward", [](int number, handle dy_array, handle lengths, handle step_array) {
    const Pooling kind = numbered(number, Pooling::kMax);
    const std::vector<Range> sequences = ranges(lengths, "lengths");
    const auto dy = matrix<const T>(dy_array, "dy", std::ssize(sequences));
    const auto steps = optional_matrix<const T>(step_array, "steps", dy.rows, dy.columns);
    const Index rows = sequences.empty() ? 0 : sequences.back().end;
    const Output<T> dx({rows, dy.columns});
    interruptibly([&] { pool_backward<T>(kind, dy, sequences, steps, {dx.rows(), rows, dy.columns}); });
    return dx.object();
  });
}

template <class T>
void bind_attention(py::module_& module) {
  // `owners` says whose keys each sequence of queries sees, since beams share them; None pairs them in order.
  module.def("attend",
             [](handle query_array, handle query_lengths, handle key_array, handle key_lengths, handle owners) {
               const auto queries = matrix<const T>(query_array, "queries"),
                          keys = matrix<const T>(key_array, "keys", kAny, queries.columns);
               const std::vector<Range> query_rows = ranges(query_lengths, "query lengths", queries.rows);
               std::vector<Range> key_rows = ranges(key_lengths, "key lengths", keys.rows);
               if (!owners.is_none()) {
                 const auto picks = elements<const Id>(owners, "owners", {kAny});
                 check_ids(picks, "owners", 0, std::ssize(key_rows));
                 std::vector<Range> picked;
                 for (const Id owner : picks) picked.push_back(key_rows[static_cast<std::size_t>(owner)]);
                 key_rows = std::move(picked);
               }
               if (key_rows.size() != query_rows.size()) refuse("queries", "must have as many sequences as the keys");
               const Output<T> joined({queries.rows, 2 * queries.columns});
               interruptibly([&] { Attention<T>{queries, keys, query_rows, key_rows}.forward(joined.rows()); });
               return joined.object();
             });
  module.def("attend_backward",
             [](handle query_array, handle query_lengths, handle key_array, handle key_lengths, handle d_array) {
               const auto queries = matrix<const T>(query_array, "queries"),
                          keys = matrix<const T>(key_array, "keys", kAny, queries.columns);
               const auto query_rows = ranges(query_lengths, "query lengths", queries.rows),
                          key_rows = ranges(key_lengths, "key lengths", keys.rows);
               if (key_rows.size() != query_rows.size()) refuse("queries", "must have as many sequences as the keys");
               const auto d_joined = matrix<const T>(d_array, "d_joined", queries.rows, 2 * queries.columns);
               const Output<T> d_queries({queries.rows, queries.columns}), d_keys({keys.rows, keys.columns});
               interruptibly([&] {
                 Attention<T>{queries, keys, query_rows, key_rows}.backward(d_joined, d_queries.rows(), d_keys.rows());
               });
               return py::make_tuple(d_queries.object(), d_keys.object());
             });
}

template <class T>
void bind_losses(py::module_& module) {
  module.def(
      "softmax_cross_entropy",
      [](handle logit_array, handle target_array, handle weight_array, double scale, double smoothing) {
        const auto logits = matrix<T>(logit_array, "logits");
        const auto targets = elements<const Id>(target_array, "targets", {logits.rows});
        check_ids(targets, "targets", -1, logits.columns);
        const T* weights = optional_elements<const T>(weight_array, "weights", {logits.rows});
        double loss = 0;
        interruptibly([&] { loss = softmax_cross_entropy(logits, targets.data(), weights, scale, smoothing); });
        return loss;
      },
      py::arg("logits"), py::arg("targets"), py::arg("weights"), py::arg("scale"), py::arg("smoothing") = 0.0);
  module.def("pointwise_loss", [](Loss kind, handle output_array, handle target_array, handle quantile_array,
                                  handle weight_array, double scale) {
    const auto outputs = matrix<T>(output_array, "outputs");
    const auto targets = matrix<const T>(target_array, "targets", outputs.rows, outputs.columns);
    const T* quantiles =
        kind == Loss::kQuantile ? elements<const T>(quantile_array, "quantiles", {outputs.columns}).data() : nullptr;
    const T* weights = optional_elements<const T>(weight_array, "weights", {outputs.rows});
    double loss = 0;
    interruptibly([&] { loss = pointwise_loss<T>(kind, outputs, targets, quantiles, weights, scale); });
    return loss;
  });
  module.def("log_softmax", [](handle logit_array) {
    const auto logits = matrix<T>(logit_array, "logits");
    interruptibly([&] { log_softmax(logits); });
  });
}

/// The elements of an array of the same shape as `weights`; null for None.
template <class T>
T* shaped_like(const py::array& weights, handle object, const char* name) {
  const std::span<const Index> shape(weights.shape(), static_cast<std::size_t>(weights.ndim()));
  return object.is_none() ? nullptr : elements_of_shape<T>(object, name, shape).data();
}

/// `slot` is (weights, mean, square, last_step, decays, orthogonal). With a last_step, the gradient is (rows, values).
template <class T>
Trained<T> trained(const py::tuple& slot, const py::object& gradient) {
  if (!py::isinstance<py::array>(slot[0]) || gradient.is_none())
    throw py::type_error("expected weights and a gradient");
  const py::array weights = slot[0];
  Trained<T> p{.weights = shaped_like<T>(weights, weights, "weights"),
               .mean = shaped_like<T>(weights, slot[1], "mean"),
               .square = shaped_like<T>(weights, slot[2], "square"),
               .decays = slot[4].ptr() == Py_True};
  if (slot[3].is_none()) {
    p.gradient = shaped_like<const T>(weights, gradient, "gradient");
    p.orthogonal = slot[5].ptr() == Py_True;
    if (p.orthogonal && (weights.ndim() != 2 || weights.size() == 0 || !p.mean))
      refuse("weights", "must be a matrix with a mean");
    p.width = p.orthogonal ? weights.shape(1) : 1;
    p.count = weights.size() / p.width;
    return p;
  }
  if (weights.ndim() != 2 || !py::isinstance<py::tuple>(gradient))
    throw py::type_error("expected a table and (rows, values)");
  const py::tuple parts(gradient);
  const auto rows = elements<const Id>(parts[0], "rows", {kAny});
  check_ids(rows, "rows", 0, weights.shape(0));
  p.rows = rows.data();
  p.count = std::ssize(rows);
  p.width = weights.shape(1);
  p.gradient = elements<const T>(parts[1], "gradient", {p.count, p.width}).data();
  p.last_step = elements<Index>(slot[3], "last_step", {weights.shape(0)}).data();
  return p;
}

template <class T>
void bind_optimizer(py::module_& module) {
  module.def("optimizer_step",
             [](const OptimizerSettings& settings, Index step, const py::tuple& slots, const py::tuple& gradients) {
               if (slots.size() != gradients.size()) refuse("gradients", "must be as many as the parameters");
               std::vector<Trained<T>> parameters;
               parameters.reserve(slots.size());
               for (std::size_t i = 0; i < slots.size(); ++i) parameters.push_back(trained<T>(slots[i], gradients[i]));
               return without_gil([&] { return optimizer_step<T>(settings, step, parameters); });
             });
}

}  // namespace

template <class T>
void bind_ops(py::module_& module) {
  bind_dense<T>(module);
  bind_embedding<T>(module);
  bind_convolution<T>(module);
  bind_pooling<T>(module);
  bind_attention<T>(module);
  bind_losses<T>(module);
  bind_optimizer<T>(module);
}

template void bind_ops<float>(py::module_&);
template void bind_ops<double>(py::module_&);

}  // namespace pyrnn::bindings
