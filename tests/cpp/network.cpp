#include "network.hpp"

#include "engine/stack_parts.hpp"

namespace pyrnn::test {
namespace {

/// Tensors in the engine's precision, and the engine's views of them.
template <class T>
class Arrays {
 public:
  Arrays(const Problem& problem, const Tensors& tensors, bool blank) : problem_(problem), shape_(problem.shape) {
    for (const auto& [name, values] : tensors) {
      arrays_[name] = blank ? std::vector<T>(values.size(), kNan<T>) : std::vector<T>(values.begin(), values.end());
    }
  }

  template <class U>
  Rows<U> rows(const std::string& name, Index width) {
    return {arrays_.contains(name) ? arrays_[name].data() : nullptr, width};
  }

  template <class U>
  Sequences<U> sequences(const std::string& name, Index width) {
    return end_to_end(rows<U>(name, width), problem_.lengths);
  }

  template <class U>
  State<U> state() {
    return {rows<U>("h", shape_.h_width()), rows<U>("c", shape_.c_width())};
  }

  template <class U>
  std::vector<Parameters<U>> parameters() {
    std::vector<Parameters<U>> passes;
    for (Index pass = 0; pass < shape_.pass_count(); ++pass) {
      const std::vector<ParameterShape> shapes = shape_.parameter_shapes(pass / shape_.direction_count());
      auto next = shapes.begin();
      passes.push_back(shape_.collect<U>([&] { return arrays_.at(parameter_name(next++->name, pass)).data(); }));
    }
    return passes;
  }

  Tensors tensors() const {
    Tensors result;
    for (const auto& [name, values] : arrays_) result[name].assign(values.begin(), values.end());
    return result;
  }

 private:
  const Problem& problem_;
  const Architecture& shape_;
  std::map<std::string, std::vector<T>> arrays_;
};

template <class T>
Tensors gradients_of(const Problem& problem, const Tape<T>& tape) {
  const Architecture& shape = problem.shape;
  Arrays<T> d_outputs(problem, problem.d_outputs, false), d_inputs(problem, problem.inputs, true);
  Gradients<T> gradients{.parameters = d_inputs.template parameters<T>(), .initial = d_inputs.template state<T>()};
  if (problem.ids.empty()) gradients.x = d_inputs.template sequences<T>("x", shape.inputs);
  else gradients.table = d_inputs.template rows<T>("x", shape.inputs);
  backward(tape, d_outputs.template sequences<const T>("y", shape.output_width()), d_outputs.template state<const T>(),
           gradients);
  return d_inputs.tensors();
}

}  // namespace

std::vector<Variant> variants(Index inputs, Index hidden) {
  const Index projection = hidden * 2 / 3;
  std::vector<Variant> all{
      {"Elman tanh", {.cell = Cell::kElman}},
      {"Elman relu", {.cell = Cell::kElman, .activation = Activation::kRelu}},
      {"Elman sigmoid", {.cell = Cell::kElman, .activation = Activation::kSigmoid}},
      {"Elman identity", {.cell = Cell::kElman, .activation = Activation::kIdentity}},
      {"GRU", {.cell = Cell::kGru}},
      {"GRU, reset before", {.cell = Cell::kGru, .reset_after = false}},
      {"LSTM", {.cell = Cell::kLstm}},
      {"LSTM with peepholes", {.cell = Cell::kLstm, .peephole = true}},
      {"LSTM with projection", {.cell = Cell::kLstm, .projection = projection}},
      {"LSTM with both, no bias", {.cell = Cell::kLstm, .bias = false, .projection = projection, .peephole = true}},
      {"GRU with layer norm", {.cell = Cell::kGru, .layer_norm = true}},
      {"LSTM with layer norm", {.cell = Cell::kLstm, .layer_norm = true}},
      {"GRU with hard gates", {.cell = Cell::kGru, .activation = Activation::kSigmoid, .gate_slope = 0.5}},
      {"GRU with relu", {.cell = Cell::kGru, .activation = Activation::kRelu, .reset_after = false}},
      {"LSTM with hard gates", {.cell = Cell::kLstm, .activation = Activation::kIdentity, .gate_slope = 0.5}},
      {"minGRU", {.cell = Cell::kMinGru}}};
  for (Variant& variant : all) {
    variant.shape.inputs = inputs;
    variant.shape.hidden = hidden;
  }
  return all;
}

std::string parameter_name(const std::string& name, Index pass) { return name + " of pass " + std::to_string(pass); }

Problem::Problem(const Architecture& architecture, std::vector<Index> sequence_lengths, Index table_rows)
    : shape(architecture), lengths(std::move(sequence_lengths)) {
  Random random;
  const Index steps = total_of(lengths), states = shape.pass_count() * std::ssize(lengths);
  for (Index i = 0; table_rows > 0 && i < steps; ++i) ids.push_back(static_cast<Id>(random.below(table_rows)));
  inputs["x"] = random.values((table_rows > 0 ? table_rows : steps) * shape.inputs);
  d_outputs["y"] = random.values(steps * shape.output_width());
  for (Tensors* tensors : {&inputs, &d_outputs}) {
    (*tensors)["h"] = random.values(states * shape.h_width());
    (*tensors)["c"] = random.values(states * shape.c_width());
  }
  for (Index pass = 0; pass < shape.pass_count(); ++pass) {
    for (const ParameterShape& s : shape.parameter_shapes(pass / shape.direction_count())) {
      // A norm undoes the scale of the weights, so its gain must keep a long recurrence from being chaotic.
      const Index terms = std::string_view(s.name) == "gain_hh" ? 256 : most(s.columns, 4);
      inputs[parameter_name(s.name, pass)] = random.values(s.size(), 1 / std::sqrt(terms));
    }
  }
}

std::vector<Index> ragged_lengths(Index count, Index longest) {
  Random random;
  std::vector<Index> lengths(count);
  for (Index& length : lengths) length = random.below(longest + 1);
  return lengths;
}

template <class T>
std::shared_ptr<const Pack<T>> pack_of(const Problem& problem, bool trainable) {
  return std::make_shared<const Pack<T>>(
      problem.shape, Arrays<T>(problem, problem.inputs, false).template parameters<const T>(), trainable);
}

template <class T>
Outcome solve(const Problem& problem, Run run, Interrupt* last_call) {
  const Architecture& shape = problem.shape;
  Arrays<T> inputs(problem, problem.inputs, false), outputs(problem, problem.d_outputs, true);
  const bool taped = run == Run::kForward || run == Run::kForwardAndBackward;
  const auto pack = pack_of<T>(problem, taped);

  Batch<T> batch{.lengths = problem.lengths, .initial = inputs.template state<const T>()};
  if (problem.ids.empty()) {
    batch.x = inputs.template sequences<const T>("x", shape.inputs);
  } else {
    const Index table_rows = std::ssize(problem.inputs.at("x")) / shape.inputs;
    batch.table = {inputs.template rows<const T>("x", shape.inputs), table_rows, shape.inputs};
    batch.ids = end_to_end<const Id>({problem.ids.data(), 1}, problem.lengths);
  }
  Results<T> results{.final = outputs.template state<T>()};
  if (run != Run::kInferStateOnly) results.y = outputs.template sequences<T>("y", shape.output_width());

  const Interrupt::Scope forward_call(run == Run::kForwardAndBackward ? nullptr : last_call);
  if (!taped) {
    infer(*pack, batch, results);
    return {outputs.tensors(), {}};
  }
  const Tape<T> tape = forward(pack, batch, results, problem.dropout);
  const Interrupt::Scope backward_call(last_call);
  return {outputs.tensors(), run == Run::kForward ? Tensors() : gradients_of(problem, tape)};
}

template std::shared_ptr<const Pack<float>> pack_of(const Problem&, bool);
template Outcome solve<float>(const Problem&, Run, Interrupt*);
template Outcome solve<double>(const Problem&, Run, Interrupt*);

}  // namespace pyrnn::test
