// Binds the conditional random field.
#include "ops/crf.hpp"

#include "bindings/arrays.hpp"
#include "bindings/bind.hpp"
#include "bindings/gil.hpp"

namespace pyrnn::bindings {
namespace {

using py::handle;

template <class T>
Matrix<const T> moves_between(Index tags, handle array) {
  if (tags == 0) refuse("logits", "must have a column");
  return matrix<const T>(array, "moves", tags + 1, tags + 1);
}

}  // namespace

template <class T>
void bind_crf(py::module_& module) {
  module.def("crf_loss", [](handle move_array, handle logit_array, handle length_array, handle label_array,
                            handle weight_array, double scale) {
    const std::vector<Index> lengths = lengths_of(length_array, "lengths");
    const auto logits = matrix<T>(logit_array, "logits", checked_total(lengths));
    const auto moves = moves_between<T>(logits.columns, move_array);
    const auto labels = elements<const Id>(label_array, "labels", {logits.rows});
    check_ids(labels, "labels", -1, logits.columns);
    const T* weights = optional_elements<const T>(weight_array, "weights", {logits.rows});
    const Output<T> d_moves({moves.rows, moves.columns});
    double loss = 0;
    interruptibly([&] { loss = crf_loss(moves, logits, lengths, labels.data(), weights, scale, d_moves.rows()); });
    return py::make_tuple(loss, d_moves.object());
  });
  module.def("crf_marginals", [](handle move_array, handle logit_array, handle length_array) {
    const std::vector<Index> lengths = lengths_of(length_array, "lengths");
    const auto logits = matrix<const T>(logit_array, "logits", checked_total(lengths));
    const auto moves = moves_between<T>(logits.columns, move_array);
    const Output<T> marginals({logits.rows, logits.columns});
    interruptibly([&] { crf_marginals(moves, logits, lengths, marginals.rows()); });
    return marginals.object();
  });
  module.def("crf_decode", [](handle move_array, handle logit_array, handle length_array) {
    const std::vector<Index> lengths = lengths_of(length_array, "lengths");
    const auto logits = matrix<const T>(logit_array, "logits", checked_total(lengths));
    const auto moves = moves_between<T>(logits.columns, move_array);
    const Output<Id> paths({logits.rows});
    interruptibly([&] { crf_decode(moves, logits, lengths, paths.data()); });
    return paths.object();
  });
}

template void bind_crf<float>(py::module_&);
template void bind_crf<double>(py::module_&);

}  // namespace pyrnn::bindings
