// Binds programs: building one an instruction at a time, stepping it, and writing with it.
#include <pybind11/stl.h>

#include "bindings/arrays.hpp"
#include "bindings/bind.hpp"
#include "bindings/gil.hpp"
#include "bindings/stream.hpp"
#include "program/instructions.hpp"
#include "program/writing.hpp"

namespace pyrnn::bindings {
namespace {

using py::handle;

template <class T>
class ProgramStream final : public AnyProgramStream {
 public:
  ProgramStream(const Program<T>& program, Index batch)
      : runner(program, batch, least(batch, kGroup)),
        program(program),
        raw_(checked_product(batch, program.inputs)),
        answers_(checked_product(batch, program.result.width)) {
    sizes = {.item_bytes = sizeof(float),
             .batch = batch,
             .layers = 0,
             .inputs = program.inputs,
             .h_width = program.result.width,
             .c_width = 0};
  }

  Stepped step(const double* raw, Id* choices, double* answers) noexcept override {
    try {
      const bool finite = each_group({raw, program.inputs}, [&](Range rows) {
        for (Index i = 0; choices && i < rows.size(); ++i)
          choices[rows.begin + i] = highest(runner.scores(i), program.scores.width);
        if (answers) runner.answer(Rows<double>{answers, sizes.h_width}.from(rows.begin));
      });
      return finite ? kDone : kOverflowed;
    } catch (const std::bad_alloc&) {
      return kOutOfMemory;
    }
  }

  bool run_part(const void* x, Index steps, void* y, Index length) noexcept override {
    const Index inputs = sizes.inputs, outputs = sizes.h_width;
    for (Index t = 0; t < steps; ++t) {
      for (Index row = 0; row < sizes.batch; ++row)
        std::copy_n(static_cast<const float*>(x) + (row * length + t) * inputs, inputs, &raw_[row * inputs]);
      if (step(raw_.data(), nullptr, answers_.data()) == kOutOfMemory) return false;
      for (Index row = 0; row < sizes.batch; ++row)
        std::copy_n(&answers_[row * outputs], outputs, static_cast<float*>(y) + (row * length + t) * outputs);
    }
    return true;
  }

  void* state(bool /*cell*/, Index /*layer*/, Index row) noexcept override { return runner.states[row]; }
  void reset(Index row) noexcept override { runner.reset(row); }

  /// Steps each group of the sequences and calls use(rows). Returns whether all logits were finite.
  bool each_group(Rows<const double> raw, const auto& use) {
    const FlushDenormals flush;
    bool finite = true;
    for (Index first = 0; first < sizes.batch; first += kGroup) {
      const Range rows{first, least(first + kGroup, sizes.batch)};
      runner.step(rows, raw.from(first));
      for (Index i = 0; i < rows.size(); ++i) finite = finite && !runner.overflowed(i);
      use(rows);
    }
    return finite;
  }

  Runner<T> runner;
  const Program<T>& program;

 private:
  static constexpr Index kGroup = 24;  // rows: enough to fill the tiles, and few enough for the cache

  Buffer<double> raw_, answers_;
};

/// From raw (sequences, steps, inputs) to the scores after each step.
template <class T>
py::object run_steps(ProgramStream<T>& stream, handle raw_array) {
  const Index batch = stream.sizes.batch, inputs = stream.sizes.inputs, width = stream.program.scores.width;
  const auto raw = elements<const double>(raw_array, "raw", {batch, kAny, inputs});
  const Index steps = std::ssize(raw) / (batch * inputs);
  const Output<T> scores({batch, steps, width});
  interruptibly([&] {
    constexpr double kLeastWork = 10'000;  // what the instructions cost beside their products
    each_in({0, steps}, static_cast<double>(batch) * (static_cast<double>(stream.program.products) + kLeastWork),
            [&](Index t) {
              const bool finite = stream.each_group({raw.data() + t * inputs, steps * inputs}, [&](Range rows) {
                for (Index row = rows.begin; row < rows.end; ++row)
                  std::copy_n(stream.runner.scores(row - rows.begin), width, scores.rows()[row * steps + t]);
              });
              if (!finite) throw std::overflow_error("the logits are not finite");
            });
  });
  return scores.object();
}

/// Returns all the tokens, each sample's count, and how many were cut short.
template <class T>
py::tuple write_tokens(const Program<T>& program, handle raw, handle prompt, handle key_array, handle key_lengths,
                       handle barred, handle limit_array, Id end, const Sampling& sampling) {
  const std::vector<Index> limits = lengths_of(limit_array, "limits");
  const Index samples = std::ssize(limits);
  std::vector<Matrix<const T>> keys;
  if (!key_array.is_none()) {
    const auto all = matrix<const T>(key_array, "keys");
    for (const Range rows : ranges(key_lengths, "key_lengths", all.rows)) keys.push_back(all.slice(rows));
    if (std::ssize(keys) != samples) refuse("key_lengths", "must have an entry for each sample");
  }
  check_ids(elements<const Id>(barred, "barred", {samples, kAny}), "barred", -1, program.scores.width);
  const WritingJob<T> job{matrix<const double>(raw, "raw", samples, program.inputs),
                          elements<const Id>(prompt, "prompt", {kAny}),
                          keys,
                          matrix<const Id>(barred, "barred"),
                          limits,
                          end,
                          sampling};
  std::vector<WrittenSample> written;
  interruptibly([&] { written = write(program, job); });
  const Output<std::int64_t> lengths({samples});
  std::ranges::transform(written, lengths.data(), [](const WrittenSample& own) { return std::ssize(own.tokens); });
  const Output<Id> tokens({std::reduce(lengths.data(), lengths.data() + samples)});
  for (Id* to = tokens.data(); const WrittenSample& own : written) to = std::ranges::copy(own.tokens, to).out;
  return py::make_tuple(tokens.object(), lengths.object(), std::ranges::count_if(written, &WrittenSample::cut_short));
}

/// A method that adds what `make` makes of its arguments.
template <class T, class... Arguments>
auto adding(Instruction<T> (*make)(Arguments...)) {
  return [make](Program<T>& program, Arguments... arguments) {
    program.instructions.push_back(make(std::move(arguments)...));
  };
}

template <class T>
void bind_instructions(py::class_<Program<T>>& program) {
  namespace in = instructions;
  using P = Program<T>;
  program.def("copy", adding(in::copy<T>))
      .def("begin", adding(in::begin<T>))
      .def("take", adding(in::take<T>))
      .def("apply", adding(in::apply<T>))
      .def("combine", adding(in::combine<T>))
      .def("softmax", adding(in::softmax<T>))
      .def("normalize", adding(in::normalize<T>))
      .def("maximum", adding(in::maximum<T>))
      .def("sort", adding(in::sort<T>))
      .def("taps", adding(in::taps<T>))
      .def("filter", adding(in::filter<T>))
      .def("scan", adding(in::scan<T>))
      .def("pool", adding(in::pool<T>))
      .def("attend", adding(in::attend<T>))
      .def("follow", adding(in::follow<T>));
  program.def("read", [](P& self, Slot y, int how, handle source_array, double linear_reach) {
    const auto table = matrix<const double>(source_array, "sources", y.width, 3);
    std::vector<in::Source> sources(static_cast<std::size_t>(y.width));
    for (Index i = 0; in::Source& source : sources) {
      const double* row = table[i++];
      source = {static_cast<Index>(row[0]), row[1], row[2]};
    }
    self.instructions.push_back(
        in::read<T>(y, numbered(how, in::Reading::kCategory), std::move(sources), linear_reach));
  });
  const auto embed = [](P& self, Slot y, handle table, Index first, Index count, double gain) {
    self.instructions.push_back(
        in::embed(y, matrix<const T>(table, "table", kAny, y.width), {first, first + count}, gain));
  };
  program.def("embed", embed, py::keep_alive<1, 3>());
  const auto dense = [](P& self, Slot y, Slot x, const Linear<T>& weights) {
    self.products += x.width * weights.outputs();
    self.instructions.push_back(in::dense(y, x, weights));
  };
  program.def("dense", dense, py::keep_alive<1, 4>());
  program.def("recur",
              [](P& self, Slot y, Slot x, Slot h, Slot c, Slot scratch, std::shared_ptr<Pack<T>> pack, Index layer) {
                self.products += pack->recipe.gates * pack->architecture.hidden * (x.width + h.width);
                self.instructions.push_back(in::recur(y, x, h, c, scratch, *pack, std::ssize(self.packs), layer));
                self.packs.push_back(std::move(pack));
              });
  program.def("start_head", [](P& self) { self.head = self.instructions.size(); });
  program.def("start_answer", [](P& self, Slot logits, Slot scores) {
    self.answer = self.instructions.size();
    self.logits = logits;
    self.scores = scores;
  });
  program.def("restore", [](P& self, Slot result, std::vector<double> scales, std::vector<double> offsets) {
    self.result = result;
    self.result_scales = std::move(scales);
    self.result_offsets = std::move(offsets);
  });
}

template <class T>
py::array live_view(const Grid<T>& grid, Index rows, Index columns, handle owner) {
  return py::array_t<T>({rows, columns}, {grid.from(0).stride * kBytes<T>, kBytes<T>}, grid[0], owner);
}

}  // namespace

template <class T>
void bind_program(py::module_& module) {
  using Stream = ProgramStream<T>;
  py::class_<Stream>(module, "Runner")
      .def("run", run_steps<T>)
      .def("stream",
           [](Stream& self, Index /*batch*/) { return py::capsule(static_cast<AnyStream*>(&self), kStreamCapsule); })
      .def_property_readonly("states",
                             [](const py::object& owner) {
                               const auto& self = owner.cast<const Stream&>();
                               return live_view(self.runner.states, self.sizes.batch, self.program.state_width, owner);
                             })
      .def_property_readonly("totals", [](const py::object& owner) {
        const auto& self = owner.cast<const Stream&>();
        return live_view(self.runner.totals, self.sizes.batch, self.program.total_count, owner);
      });
  py::class_<Program<T>> program(module, "Program");
  program.def(py::init([](Index inputs, Index states, Index scratch, Index totals, handle constant_array) {
    const auto constants = elements<const T>(constant_array, "constants", {kAny});
    return Program<T>{inputs, states, scratch, totals, {constants.begin(), constants.end()}};
  }));
  program.def(
      "runner", [](const Program<T>& self, Index batch) { return std::make_unique<Stream>(self, batch); },
      py::keep_alive<0, 1>());
  program.def("write", write_tokens<T>).def_readonly("products", &Program<T>::products);
  program.def_static("recurrent_scratch", [](const Pack<T>& pack) {
    const std::array<Index, 3> sizes = instructions::recurrent_scratch(pack);
    return sizes[0] + sizes[1] + sizes[2];
  });
  bind_instructions(program);
}

template void bind_program<float>(py::module_&);
template void bind_program<double>(py::module_&);

}  // namespace pyrnn::bindings
