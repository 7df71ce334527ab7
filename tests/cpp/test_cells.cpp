// The engine's forward pass against the cells' equations, one sequence and one unit at a time.
#include "engine/stack_parts.hpp"
#include "network.hpp"

namespace pyrnn::test {
namespace {

double sigmoid(double z) { return 1 / (1 + std::exp(-z)); }

/// W v + b, where an empty b is zero.
Values affine(const Values& w, const Values& v, const Values& b) {
  Values result = b.empty() ? Values(w.size() / v.size()) : b;
  for (std::size_t i = 0; i < w.size(); ++i) result[i / v.size()] += w[i] * v[i % v.size()];
  return result;
}

/// gain (v - its mean) / its deviation + b.
Values normalized(Values v, const Values& gain, const Values& b) {
  const auto count = static_cast<double>(v.size());
  double mean = 0, variance = 0;
  for (const double value : v) mean += value / count;
  for (const double value : v) variance += (value - mean) * (value - mean) / count;
  for (std::size_t i = 0; i < v.size(); ++i) v[i] = gain[i] * (v[i] - mean) / std::sqrt(variance + 1e-5) + b[i];
  return v;
}

Values row_of(const Values& matrix, Index row, Index width) {
  return {matrix.begin() + row * width, matrix.begin() + (row + 1) * width};
}

struct PlainCell {
  const Problem& problem;
  Index pass;
  Values h, c;
  const Architecture& shape = problem.shape;
  Index n = shape.hidden;

  Values parameter(const std::string& name) const {
    const auto found = problem.inputs.find(parameter_name(name, pass));
    return found == problem.inputs.end() ? Values() : found->second;
  }

  Values product(const std::string& which, const Values& v) const {
    const Values weight = parameter("weight_" + which), bias = parameter("bias_" + which);
    return shape.layer_norm ? normalized(affine(weight, v, {}), parameter("gain_" + which), bias)
                            : affine(weight, v, bias);
  }

  Values recurrent(const Values& v) const { return product("hh", v); }

  void step(const Values& x) {
    const Values u = product("ih", x), w = recurrent(h);
    if (shape.cell == Cell::kElman) elman(u, w);
    else if (shape.cell == Cell::kGru) gru(u, w);
    else if (shape.cell == Cell::kMinGru) min_gru(u);
    else lstm(u, w);
  }

  void min_gru(const Values& u) {
    for (Index j = 0; j < n; ++j) {
      const double z = sigmoid(u[j]), v = u[n + j];
      h[j] = (1 - z) * h[j] + z * (v >= 0 ? v + 0.5 : sigmoid(v));
    }
  }

  double squash(double z) const {
    return shape.activation == Activation::kTanh      ? std::tanh(z)
           : shape.activation == Activation::kRelu    ? std::max(z, 0.0)
           : shape.activation == Activation::kSigmoid ? sigmoid(z)
                                                      : z;
  }

  double open(double z) const {
    return shape.gate_slope > 0 ? std::clamp(shape.gate_slope * z + 0.5, 0.0, 1.0) : sigmoid(z);
  }

  void elman(const Values& u, const Values& w) {
    for (Index j = 0; j < n; ++j) h[j] = squash(u[j] + w[j]);
  }

  void gru(const Values& u, const Values& w) {
    Values r(n), reset_h(n);
    for (Index j = 0; j < n; ++j) {
      r[j] = open(u[j] + w[j]);
      reset_h[j] = r[j] * h[j];
    }
    const Values w_reset = recurrent(reset_h);
    for (Index j = 0; j < n; ++j) {
      const double z = open(u[n + j] + w[n + j]);
      const double candidate = squash(u[2 * n + j] + (shape.reset_after ? r[j] * w[2 * n + j] : w_reset[2 * n + j]));
      h[j] = (1 - z) * candidate + z * h[j];
    }
  }

  void lstm(const Values& u, const Values& w) {
    const Values p = shape.peephole ? parameter("weight_peephole") : Values(3 * n);
    h.resize(n);
    for (Index j = 0; j < n; ++j) {
      const auto gate = [&](Index g) { return u[g * n + j] + w[g * n + j]; };
      c[j] = open(gate(1) + p[n + j] * c[j]) * c[j] + open(gate(0) + p[j] * c[j]) * squash(gate(2));
      h[j] = open(gate(3) + p[2 * n + j] * c[j]);
    }
    const Values shown = shape.layer_norm ? normalized(c, parameter("gain_c"), parameter("bias_c")) : c;
    for (Index j = 0; j < n; ++j) h[j] *= squash(shown[j]);
    if (shape.projection > 0) h = affine(parameter("weight_hr"), h, {});
  }
};

Tensors plain_outputs(const Problem& problem) {
  const Architecture& shape = problem.shape;
  std::vector<Values> below;
  for (Index row = 0; row < total_of(problem.lengths); ++row) {
    below.push_back(row_of(problem.inputs.at("x"), problem.ids.empty() ? row : problem.ids[row], shape.inputs));
  }
  Tensors outputs{{"y", {}}, {"h", {}}, {"c", {}}};
  const auto append = [](Values& to, const Values& from) { to.insert(to.end(), from.begin(), from.end()); };
  for (Index layer = 0, pass = 0, state = 0; layer < shape.layers; ++layer) {
    std::vector<Values> above(below.size());
    for (Index direction = 0; direction < shape.direction_count(); ++direction, ++pass) {
      const bool backwards = direction == 1 || shape.directions == Directions::kReverse;
      for (Index first = 0; const Index length : problem.lengths) {
        PlainCell cell{problem, pass, row_of(problem.inputs.at("h"), state, shape.h_width()),
                       row_of(problem.inputs.at("c"), state, shape.c_width())};
        for (Index step = 0; step < length; ++step) {
          const Index row = first + (backwards ? length - 1 - step : step);
          cell.step(below[row]);
          append(above[row], cell.h);
        }
        append(outputs["h"], cell.h);
        append(outputs["c"], cell.c);
        first += length;
        ++state;
      }
    }
    below = above;
  }
  for (const Values& row : below) append(outputs["y"], row);
  return outputs;
}

template <class T>
void check_outputs(const Problem& problem, const Tensors& expected) {
  const Architecture& shape = problem.shape;
  const Tensors inferred = solve<T>(problem, Run::kInfer).outputs, taped = solve<T>(problem, Run::kForward).outputs,
                state_only = solve<T>(problem, Run::kInferStateOnly).outputs;
  for (const auto& entry : expected) {
    const std::string& name = entry.first;
    INFO(name, " in ", 8 * sizeof(T), " bits");
    CHECK_LE(largest_difference(inferred.at(name), entry.second),
             tolerance<T>(entry.second, shape.layers * (shape.inputs + shape.hidden)));
    CHECK_UNARY(same_bits(taped.at(name), inferred.at(name)));
    if (name != "y") CHECK_UNARY(same_bits(state_only.at(name), inferred.at(name)));
  }
}

void check_cells(Index hidden, Index layers, Directions directions, const std::vector<Index>& lengths,
                 Index table_rows = 0) {
  for (Variant& variant : variants(5, hidden)) {
    INFO(variant.name, " of ", hidden, " units");
    variant.shape.layers = layers;
    variant.shape.directions = directions;
    const Problem problem(variant.shape, lengths, table_rows);
    const Tensors expected = plain_outputs(problem);
    on_each_set([&] {
      check_outputs<float>(problem, expected);
      check_outputs<double>(problem, expected);
    });
  }
}

TEST_CASE("cells follow their equations at sizes around a vector and a panel") {
  for (const Index hidden : {1, 3, 16, 17, 67}) check_cells(hidden, 1, Directions::kForward, {4, 1, 3});
}

TEST_CASE("stacks follow them in either direction and in both") {
  for (const Directions directions : {Directions::kForward, Directions::kReverse, Directions::kBoth}) {
    check_cells(7, 3, directions, {3, 0, 6, 2});
  }
}

TEST_CASE("empty sequences keep their state") {
  check_cells(7, 2, Directions::kBoth, {0, 0});
  check_cells(7, 2, Directions::kBoth, {});
}

TEST_CASE("large batches and long sequences follow the equations") {
  const Threads one(1);  // so that one share holds several bands
  check_cells(3, 1, Directions::kBoth, ragged_lengths(150, 4));
  check_cells(3, 2, Directions::kForward, {140, 9});
}

TEST_CASE("ids stand for rows of a table") { check_cells(7, 2, Directions::kBoth, {5, 0, 8}, 6); }

TEST_CASE("a sequence has the same bits alone as in a batch") {
  for (const Variant& variant : variants(5, 19)) {
    INFO(variant.name);
    const Problem batch(variant.shape, {4, 9, 2, 7, 7, 1, 5, 6});
    Problem alone(variant.shape, {4});
    for (auto& [name, values] : alone.inputs) std::copy_n(batch.inputs.at(name).begin(), values.size(), values.begin());
    on_each_set([&] {
      const Values expected = solve<float>(alone, Run::kInfer).outputs.at("y");
      CHECK_UNARY(same_bits(row_of(solve<float>(batch, Run::kInfer).outputs.at("y"), 0, expected.size()), expected));
    });
  }
}

TEST_CASE("sizes out of range are refused") {
  for (const Architecture& shape :
       {Architecture{.inputs = 0, .hidden = 3}, Architecture{.inputs = 2, .hidden = -1},
        Architecture{.inputs = 2, .hidden = 3, .layers = 0}, Architecture{.inputs = 2, .hidden = 3, .projection = 3},
        Architecture{.cell = Cell::kGru, .inputs = 2, .hidden = 3, .peephole = true}}) {
    CHECK_THROWS_AS(shape.validate(), std::invalid_argument);
  }
}

}  // namespace
}  // namespace pyrnn::test
