// Binds the recurrent engine.
#include "engine/stack.hpp"

#include <optional>

#include "bindings/arrays.hpp"
#include "bindings/bind.hpp"
#include "bindings/gil.hpp"
#include "bindings/stream.hpp"
#include "engine/stream.hpp"

namespace pyrnn::bindings {
namespace {

/// Takes a padded (B, T, width) array, a (total, width) array of sequences end to end, or a tuple of sequences.
template <class T>
Sequences<const T> sequences_of(py::handle object, const char* name, const std::vector<Index>& lengths, Index width) {
  const bool listed = py::isinstance<py::tuple>(object);
  const bool has_padding = py::isinstance<py::array>(object) && py::reinterpret_borrow<py::array>(object).ndim() == 3;
  if (!listed && !has_padding) {
    return end_to_end<const T>(matrix<const T>(object, name, checked_total(lengths), width), lengths);
  }
  if (py::len(object) != lengths.size()) refuse(name, "must have as many sequences as there are lengths");
  Sequences<const T> sequences;
  sequences.reserve(lengths.size());
  if (listed) {
    for (const py::handle item : object)
      sequences.push_back(matrix<const T>(item, name, lengths[sequences.size()], width));
    return sequences;
  }
  const py::array array = checked<const T>(object, name, {kAny, kAny, width});
  const Rows<const T> starts{data_of<const T>(array), array.strides(0) / kBytes<T>};
  for (const Index length : lengths) {
    if (length > array.shape(1)) refuse(name, "has fewer steps than its lengths say");
    sequences.push_back({starts[std::ssize(sequences)], array.strides(1) / kBytes<T>});
  }
  return sequences;
}

/// New sequences for the core to write: padded with zeros to `time` steps, or end to end if that is negative.
template <class T>
struct OutputSequences {
  OutputSequences(bool wanted, const std::vector<Index>& lengths, Index time, Index width) {
    if (!wanted) return;
    if (time < 0) {
      array = Output<T>({checked_total(lengths), width});
      sequences = end_to_end(array.rows(), lengths);
      return;
    }
    array = Output<T>({std::ssize(lengths), time, width});
    for (const Index length : lengths) {
      if (length > time) refuse("lengths", "must not exceed the padded length");
      sequences.push_back(array.rows().from(std::ssize(sequences) * time));
      std::fill(sequences.back()[length], sequences.back()[time], T{});
    }
  }

  Output<T> array;
  Sequences<T> sequences;
};

template <class T>
State<const T> state_of(py::handle h, py::handle c, const Architecture& shape, Index batch) {
  const auto rows = [&](py::handle object, const char* name, Index width) {
    return Rows<const T>{
        width > 0 ? optional_elements<const T>(object, name, {shape.pass_count(), batch, width}) : nullptr, width};
  };
  return {rows(h, "h", shape.h_width()), rows(c, "c", shape.c_width())};
}

template <class T>
struct OutputState {
  OutputState(bool wanted, const Architecture& shape, Index batch)
      : h(wanted, {shape.pass_count(), batch, shape.h_width()}),
        c(wanted && shape.c_width() > 0, {shape.pass_count(), batch, shape.c_width()}) {}

  State<T> rows() const { return {h.rows(), c.rows()}; }

  Output<T> h, c;
};

/// One array of (passes, total steps, width), or None if the width is 0.
template <class T>
struct OutputSteps {
  OutputSteps(const Tape<T>& tape, Index width)
      : lengths(tape.lengths),
        total(checked_total(lengths)),
        array(width > 0, {tape.pack->architecture.pass_count(), total, width}) {}

  Sequences<T> of(Index pass) const { return end_to_end(array.rows().from(pass * total), lengths); }

  const std::vector<Index>& lengths;
  Index total;
  Output<T> array;
};

template <class T>
std::shared_ptr<Pack<T>> make_pack(const Architecture& shape, const py::tuple& arrays, bool trainable) {
  std::vector<Parameters<const T>> parameters;
  std::size_t next = 0;
  for (Index pass = 0; pass < shape.pass_count(); ++pass) {
    const std::vector<ParameterShape> shapes = shape.parameter_shapes(pass / shape.direction_count());
    if (arrays.size() != shapes.size() * static_cast<std::size_t>(shape.pass_count()))
      refuse("parameters", "are too few or too many");
    parameters.push_back(shape.collect<const T>([&] {
      const ParameterShape& s = shapes[next % shapes.size()];
      const py::handle array = arrays[next++];
      const char* name = s.name.c_str();
      return (s.columns > 0 ? elements<const T>(array, name, {s.rows, s.columns})
                            : elements<const T>(array, name, {s.rows}))
          .data();
    }));
  }
  return without_gil([&] { return std::make_shared<Pack<T>>(shape, parameters, trainable); });
}

/// With `ids`, x is a table and they pick its rows.
template <class T>
Batch<T> batch_of(const Architecture& shape, py::handle x, py::handle ids, py::handle lengths, py::handle h,
                  py::handle c) {
  Batch<T> batch{.lengths = lengths_of(lengths, "lengths")};
  batch.initial = state_of<T>(h, c, shape, std::ssize(batch.lengths));
  if (ids.is_none()) {
    batch.x = sequences_of<T>(x, "x", batch.lengths, shape.inputs);
    return batch;
  }
  batch.table = matrix<const T>(x, "table", kAny, shape.inputs);
  const std::span<const Id> picks = elements<const Id>(ids, "ids", {checked_total(batch.lengths)});
  check_ids(picks, "ids", 0, batch.table.rows);
  batch.ids = end_to_end<const Id>({picks.data(), 1}, batch.lengths);
  return batch;
}

template <class T>
py::tuple run(const std::shared_ptr<Pack<T>>& pack, py::handle x, py::handle lengths, py::handle h, py::handle c,
              Index time, py::handle ids, bool want_y, const Dropout* dropout) {
  const Architecture& shape = pack->architecture;
  const Batch<T> batch = batch_of<T>(shape, x, ids, lengths, h, c);
  OutputSequences<T> y(want_y, batch.lengths, time, shape.output_width());
  const OutputState<T> final(true, shape, std::ssize(batch.lengths));
  const Results<T> results{std::move(y.sequences), final.rows()};
  std::optional<Tape<T>> tape;
  interruptibly([&] {
    if (dropout) tape = forward<T>(pack, batch, results, *dropout);
    else infer(*pack, batch, results);
  });
  return py::make_tuple(y.array.object(), final.h.object(), final.c.object(),
                        tape ? py::cast(std::move(*tape)) : py::none());
}

/// Returns the gradients of the weights, x, h and c; or with kDeltas, those of h and c at every step.
template <class T, bool kDeltas>
py::tuple run_backward(const Tape<T>& tape, py::handle dy, py::handle dh, py::handle dc, Index time, bool want_dx,
                       bool want_state) {
  const Architecture& shape = tape.pack->architecture;
  const Index batch = std::ssize(tape.lengths);
  const Sequences<const T> d_output =
      dy.is_none() ? Sequences<const T>() : sequences_of<T>(dy, "dy", tape.lengths, shape.output_width());
  const State<const T> d_final = state_of<T>(dh, dc, shape, batch);

  const bool from_table = static_cast<bool>(tape.table);
  OutputSequences<T> dx(want_dx && !from_table, tape.lengths, time, shape.inputs);
  const Output<T> d_table(want_dx && from_table, {tape.table_rows, shape.inputs});
  const OutputState<T> d_initial(want_state, shape, batch);
  const OutputSteps<T> delta_h(tape, kDeltas ? shape.h_width() : 0), delta_c(tape, kDeltas ? shape.c_width() : 0);
  Gradients<T> gradients{{}, std::move(dx.sequences), d_table.rows(), d_initial.rows()};
  py::list arrays;
  for (Index pass = 0; pass < shape.pass_count(); ++pass) {
    const std::vector<ParameterShape> shapes = shape.parameter_shapes(pass / shape.direction_count());
    gradients.parameters.push_back(shape.collect<T>([&] {
      const ParameterShape& s = shapes[arrays.size() % shapes.size()];
      const Output<T> array = s.columns > 0 ? Output<T>({s.rows, s.columns}) : Output<T>({s.rows});
      arrays.append(array.object());
      return array.data();
    }));
    if (kDeltas) gradients.deltas.push_back({delta_h.of(pass), delta_c.of(pass)});
  }
  interruptibly([&] { backward(tape, d_output, d_final, gradients); });
  if (kDeltas) return py::make_tuple(delta_h.array.object(), delta_c.array.object());
  return py::make_tuple(arrays, (from_table ? d_table : dx.array).object(), d_initial.h.object(), d_initial.c.object());
}

template <class T>
py::tuple trace(const Tape<T>& tape) {
  const Architecture& shape = tape.pack->architecture;
  const Recipe& recipe = tape.pack->recipe;
  const OutputSteps<T> h(tape, shape.h_width()), c(tape, shape.c_width());
  const OutputSteps<T> gates(tape, recipe.saved_slots > 0 ? recipe.gates * shape.hidden : 0);
  interruptibly([&] {
    for (Index pass = 0; pass < shape.pass_count(); ++pass)
      read_trace<T>(tape, pass, {{h.of(pass), c.of(pass)}, gates.of(pass)});
  });
  return py::make_tuple(h.array.object(), c.array.object(), gates.array.object());
}

template <class T>
struct TypedStream final : AnyStream {
  TypedStream(std::shared_ptr<const Pack<T>> pack, Index batch) : stream(std::move(pack), batch) {}

  bool run_part(const void* x, Index steps, void* y, Index length) noexcept override {
    try {
      stream.run_part(static_cast<const T*>(x), steps, static_cast<T*>(y), length);
      return true;
    } catch (const std::bad_alloc&) {
      return false;
    }
  }
  void* state(bool cell, Index layer, Index row) noexcept override {
    return (cell ? stream.c(layer) : stream.h(layer))[row];
  }
  void reset(Index row) noexcept override { stream.reset(row); }

  Stream<T> stream;
};

template <class T>
py::capsule open_stream(const std::shared_ptr<Pack<T>>& pack, Index batch) {
  if (batch < 1) refuse("batch_size", "must be at least 1");
  const Architecture& shape = pack->architecture;
  auto stream = std::make_unique<TypedStream<T>>(pack, batch);
  stream->sizes = {kBytes<T>, batch, shape.layers, shape.inputs, shape.h_width(), shape.c_width()};
  return {static_cast<AnyStream*>(stream.release()), kStreamCapsule,
          [](void* held) { delete static_cast<AnyStream*>(held); }};
}

}  // namespace

template <class T>
void bind_stack(py::module_& module) {
  using py::arg;
  py::class_<Tape<T>>(module, "Tape")
      .def("backward", run_backward<T, false>, arg("dy"), arg("dh"), arg("dc"), arg("time"), arg("dx"), arg("dstate"))
      .def("deltas",
           [](const Tape<T>& tape, py::handle dh) {
             return run_backward<T, true>(tape, py::none(), dh, py::none(), -1, false, false);
           })
      .def("trace", trace<T>);
  py::class_<Pack<T>, std::shared_ptr<Pack<T>>>(module, "Pack")
      .def(py::init(&make_pack<T>))
      .def_readonly("trainable", &Pack<T>::trainable)
      .def("run", run<T>, arg("x"), arg("lengths"), arg("h"), arg("c"), arg("time"), arg("ids"), arg("outputs"),
           arg("dropout"))
      .def("stream", open_stream<T>);
}

template void bind_stack<float>(py::module_&);
template void bind_stack<double>(py::module_&);

}  // namespace pyrnn::bindings
