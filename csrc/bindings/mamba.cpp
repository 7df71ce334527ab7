// Binds the parts of a Mamba block that read across steps.
#include "ops/mamba.hpp"

#include "bindings/arrays.hpp"
#include "bindings/bind.hpp"
#include "bindings/gil.hpp"

namespace pyrnn::bindings {
namespace {

using py::handle;

/// Checked views of the arrays, and the sequences that those refer to.
template <class T>
struct FilterCall {
  FilterCall(handle x_array, handle lengths, handle tap_array, handle memory) {
    op.x = matrix<const T>(x_array, "x");
    op.sequences = sequences = ranges(lengths, "lengths", op.x.rows);
    op.taps = matrix<const T>(tap_array, "taps", kAny, op.x.columns);
    if (op.reach() < 0) refuse("taps", "must have a tap and a bias");
    op.memory = matrix<const T>(memory, "memory", samples(), memory_width());
  }

  Index samples() const { return std::ssize(sequences); }
  Index memory_width() const { return op.reach() * op.x.columns; }

  std::vector<Range> sequences;
  ChannelFilters<T> op{};
};

template <class T>
struct ScanCall {
  /// `steps` is u, step, gate, b and c.
  ScanCall(const py::tuple& steps, handle lengths, handle rate_array, handle skip, handle state) {
    const auto rates = matrix<const T>(rate_array, "rates");
    const auto u = matrix<const T>(steps[0], "u", kAny, rates.columns);
    const auto rows = [&](int i, const char* name, Index width) {
      return matrix<const T>(steps[i], name, u.rows, width);
    };
    op.all = {
        u.rows,
        {u, rows(1, "step", u.columns), rows(2, "gate", u.columns), rows(3, "b", rates.rows), rows(4, "c", rates.rows)},
        rates,
        elements<const T>(skip, "skip", {u.columns}).data()};
    op.sequences = sequences = ranges(lengths, "lengths", u.rows);
    op.first_state = optional_matrix<const T>(state, "state", samples(), state_width());
  }

  Index samples() const { return std::ssize(sequences); }
  Index state_width() const { return op.all.rates.rows * op.all.rates.columns; }

  std::vector<Range> sequences;
  SelectiveScan<T> op{};
};

template <class T>
py::tuple filter(handle x, handle lengths, handle taps, handle memory) {
  const FilterCall<T> call(x, lengths, taps, memory);
  const Output<T> y({call.op.x.rows, call.op.x.columns}), last({call.samples(), call.memory_width()});
  interruptibly([&] { call.op.forward(y.rows(), last.rows()); });
  return py::make_tuple(y.object(), last.object());
}

template <class T>
py::tuple filter_backward(handle x, handle lengths, handle taps, handle memory, handle dy_array, handle d_last_array) {
  const FilterCall<T> call(x, lengths, taps, memory);
  const Index rows = call.op.x.rows, channels = call.op.x.columns;
  const auto dy = matrix<const T>(dy_array, "dy", rows, channels);
  const auto d_last = optional_matrix<const T>(d_last_array, "d_memory", call.samples(), call.memory_width());
  const Output<T> dx({rows, channels}), d_memory({call.samples(), call.memory_width()}),
      d_taps({call.op.taps.rows, channels});
  interruptibly([&] { call.op.backward(dy, d_last, dx.rows(), d_memory.rows(), d_taps.rows()); });
  return py::make_tuple(dx.object(), d_memory.object(), d_taps.object());
}

template <class T>
py::tuple scan(const py::tuple& steps, handle lengths, handle rates, handle skip, handle state) {
  const ScanCall<T> call(steps, lengths, rates, skip, state);
  const Output<T> y({call.op.all.steps, call.op.all.rates.columns}), last({call.samples(), call.state_width()});
  interruptibly([&] { call.op.forward(y.rows(), last.rows()); });
  return py::make_tuple(y.object(), last.object());
}

/// Returns the gradients of the five steps, the first state, the rates and the skip.
template <class T>
py::tuple scan_backward(const py::tuple& steps, handle lengths, handle rates, handle skip, handle state,
                        handle dy_array, handle d_last_array) {
  const ScanCall<T> call(steps, lengths, rates, skip, state);
  const Index rows = call.op.all.steps, states = call.op.all.rates.rows, channels = call.op.all.rates.columns;
  const auto dy = matrix<const T>(dy_array, "dy", rows, channels);
  const auto d_last = optional_matrix<const T>(d_last_array, "d_state", call.samples(), call.state_width());
  const Output<T> du({rows, channels}), d_step({rows, channels}), d_gate({rows, channels});
  const Output<T> db({rows, states}), dc({rows, states}), d_state({call.samples(), call.state_width()});
  const Output<T> d_rates({states, channels}), d_skip({channels});
  const ScanSteps<T> dx{du.rows(), d_step.rows(), d_gate.rows(), db.rows(), dc.rows()};
  interruptibly([&] { call.op.backward({dy, dx, d_state.rows(), d_rates.rows(), d_skip.data()}, d_last); });
  return py::make_tuple(du.object(), d_step.object(), d_gate.object(), db.object(), dc.object(), d_state.object(),
                        d_rates.object(), d_skip.object());
}

}  // namespace

template <class T>
void bind_mamba(py::module_& module) {
  module.def("filter_channels", filter<T>);
  module.def("filter_channels_backward", filter_backward<T>);
  module.def("selective_scan", scan<T>);
  module.def("selective_scan_backward", scan_backward<T>);
}

template void bind_mamba<float>(py::module_&);
template void bind_mamba<double>(py::module_&);

}  // namespace pyrnn::bindings
