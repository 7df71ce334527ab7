// The extension module, and the parts of it that do not depend on the float type.
#include <pybind11/native_enum.h>
#include <pybind11/stl.h>

#include "bindings/arrays.hpp"
#include "bindings/bind.hpp"
#include "bindings/gil.hpp"
#include "engine/stack.hpp"
#include "ops/embedding.hpp"
#include "ops/optimizer.hpp"
#include "ops/orthogonal.hpp"
#include "ops/pooling.hpp"
#include "program/program.hpp"
#include "program/sampler.hpp"
#include "runtime/cores.hpp"
#include "runtime/simulation.hpp"

namespace pyrnn::bindings {
namespace {

void bind_enums(py::module_& module) {
  py::native_enum<Cell>(module, "Cell", "enum.Enum")
      .value("rnn", Cell::kElman)
      .value("gru", Cell::kGru)
      .value("lstm", Cell::kLstm)
      .value("mingru", Cell::kMinGru)
      .finalize();
  py::native_enum<Activation>(module, "Activation", "enum.Enum")
      .value("tanh", Activation::kTanh)
      .value("relu", Activation::kRelu)
      .value("sigmoid", Activation::kSigmoid)
      .value("identity", Activation::kIdentity)
      .finalize();
  py::native_enum<Directions>(module, "Directions", "enum.Enum")
      .value("forward", Directions::kForward)
      .value("reverse", Directions::kReverse)
      .value("both", Directions::kBoth)
      .finalize();
  py::native_enum<Loss>(module, "Loss", "enum.Enum")
      .value("sigmoid_cross_entropy", Loss::kSigmoidCrossEntropy)
      .value("mse", Loss::kSquared)
      .value("mae", Loss::kAbsolute)
      .value("quantile", Loss::kQuantile)
      .value("huber", Loss::kHuber)
      .finalize();
  py::native_enum<Precision>(module, "Precision", "enum.Enum")
      .value("float32", Precision::kFull)
      .value("float64", Precision::kFull)
      .value("bfloat16", Precision::kBfloat16)
      .value("int8", Precision::kInt8)
      .finalize();
  py::native_enum<Function>(module, "Function", "enum.IntEnum")
      .value("relu", Function::kRelu)
      .value("tanh", Function::kTanh)
      .value("sigmoid", Function::kSigmoid)
      .value("silu", Function::kSilu)
      .value("exp", Function::kExp)
      .value("log", Function::kLog)
      .value("abs", Function::kAbs)
      .finalize();
  py::native_enum<Operator>(module, "Operator", "enum.IntEnum")
      .value("add", Operator::kAdd)
      .value("subtract", Operator::kSubtract)
      .value("multiply", Operator::kMultiply)
      .value("divide", Operator::kDivide)
      .finalize();
  py::native_enum<Pooling>(module, "Pooling", "enum.IntEnum")
      .value("mean", Pooling::kMean)
      .value("sum", Pooling::kSum)
      .value("sqrtn", Pooling::kSqrtn)
      .value("max", Pooling::kMax)
      .finalize();
  py::native_enum<Rule>(module, "Rule", "enum.Enum")
      .value("sgd", Rule::kSgd)
      .value("rmsprop", Rule::kRmsprop)
      .value("adam", Rule::kAdam)
      .finalize();
}

void bind_settings(py::module_& module) {
  const auto make_architecture = [](Cell cell, Index inputs, Index hidden, Index layers, Directions directions,
                                    bool bias, Precision precision, Activation activation, bool reset_after,
                                    Index projection, bool peephole, bool layer_norm, double gate_slope) {
    const Architecture shape{cell,        inputs,     hidden,   layers,    directions, bias,      activation,
                             reset_after, projection, peephole, precision, layer_norm, gate_slope};
    shape.validate();
    return shape;
  };
  py::class_<Architecture>(module, "Architecture")
      .def(py::init(make_architecture), py::arg("cell"), py::arg("inputs"), py::arg("hidden"), py::arg("layers"),
           py::arg("directions"), py::arg("bias"), py::arg("precision"), py::arg("activation") = Activation::kTanh,
           py::arg("reset_after") = true, py::arg("projection") = 0, py::arg("peephole") = false,
           py::arg("layer_norm") = false, py::arg("gate_slope") = 0.0)
      .def("parameter_shapes", [](const Architecture& shape, Index layer) {
        py::dict shapes;
        for (const ParameterShape& s : shape.parameter_shapes(layer)) {
          shapes[s.name.c_str()] =
              s.columns > 0 ? py::tuple(py::make_tuple(s.rows, s.columns)) : py::tuple(py::make_tuple(s.rows));
        }
        return shapes;
      });
  py::class_<Dropout>(module, "Dropout").def(py::init<double, double, std::uint64_t>());
  py::class_<Sampling>(module, "Sampling").def(py::init<double, Index, double, std::uint64_t>());
  py::class_<Slot>(module, "Slot").def(py::init([](int space, Index offset, Index width) {
    return Slot{numbered(space, Space::kConstants), offset, width};
  }));
  py::class_<OptimizerSettings>(module, "OptimizerSettings")
      .def(py::init<Rule, double, double, double, double, double, double>());
}

void bind_runtime(py::module_& module) {
  module.def("instruction_set", [] { return instruction_set().name; });
  module.def("supported_instruction_sets", [] {
    py::list names;
    for (const InstructionSet* set : supported_instruction_sets()) names.append(set->name);
    return names;
  });
  module.def("dot_product", [](Precision precision) {
    const NarrowKernels* narrow = narrow_kernels(precision);
    return narrow ? narrow->name : nullptr;
  });
  module.def("get_num_threads", thread_count);
  module.def("default_num_threads", default_thread_count);
  module.def("set_num_threads", set_thread_count);
  module.def("spin", [](Index rounds) { return without_gil([&] { return kernels<float>().spin(rounds); }); });
  module.attr("compiler") = __VERSION__;
#ifdef PYRNN_SIMULATE
  module.def("simulate", [](bool on) {
    const Simulation before = std::exchange(simulation, {.on = on});
    return py::make_tuple(before.spent, before.charged);
  });
#endif
}

py::tuple distinct_ids(py::handle id_array) {
  const auto ids = elements<const Id>(id_array, "ids", {kAny});
  const Output<Id> places({std::ssize(ids)});
  const std::vector<Id> found = without_gil([&] { return distinct(ids, places.data()); });
  const Output<Id> copy({std::ssize(found)});  // NumPy's own copy would let go of the GIL
  std::ranges::copy(found, copy.data());
  return py::make_tuple(copy.object(), places.object());
}

template <class T>
void bind_precision(py::module_ module) {
  bind_stack<T>(module);
  bind_ops<T>(module);
  bind_crf<T>(module);
  bind_mamba<T>(module);
  bind_program<T>(module);
  bind_signals<T>(module);
  bind_elementwise<T>(module);
  bind_transcription<T>(module);
}

}  // namespace
}  // namespace pyrnn::bindings

PYBIND11_MODULE(_pyrnn_core, module) {
  using namespace pyrnn::bindings;
  bind_enums(module);
  bind_settings(module);
  bind_runtime(module);
  module.def("distinct", distinct_ids);
  module.def("orthonormalize", [](py::handle array) {
    const auto rows = matrix<double>(array, "rows");
    interruptibly([&] { pyrnn::orthonormalize(rows); });
  });
  bind_precision<float>(module.def_submodule("float32"));
  bind_precision<double>(module.def_submodule("float64"));
}
