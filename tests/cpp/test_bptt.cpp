// Backpropagation through time against finite differences, for the loss E = sum(d_outputs * outputs).
#include <numeric>

#include "network.hpp"

namespace pyrnn::test {
namespace {

// Central differences err by about kStep^2, far below their rounding error of epsilon / kStep.
constexpr double kStep = 1e-6;

struct Slope {
  Values direction;
  double value = 0, error = 0;
};

Tensors moved_outputs(Problem problem, const std::string& name, const Values& direction, double distance) {
  for (auto along = direction.begin(); double& value : problem.inputs.at(name)) value += distance * *along++;
  return solve<double>(problem, Run::kForward).outputs;
}

/// The slope of E along a random direction in one tensor, which a mistake in any one element of its gradient changes.
Slope measure_slope(const Problem& problem, const std::string& name, Random& random) {
  Slope slope{random.values(std::ssize(problem.inputs.at(name)))};
  const Tensors above = moved_outputs(problem, name, slope.direction, kStep),
                below = moved_outputs(problem, name, slope.direction, -kStep);
  for (const auto& [output, weights] : problem.d_outputs) {
    const Values &high = above.at(output), &low = below.at(output);
    for (std::size_t i = 0; i < weights.size(); ++i) {
      slope.value += weights[i] * (high[i] - low[i]) / (2 * kStep);
      slope.error += 4 * std::abs(weights[i] * high[i]) * kEpsilon<double> / kStep;
    }
  }
  return slope;
}

void check_gradients(const Problem& problem) {
  Random random;
  std::map<std::string, Slope> slopes;
  for (const auto& entry : problem.inputs) slopes[entry.first] = measure_slope(problem, entry.first, random);
  const Index terms = problem.shape.layers * (problem.shape.hidden + std::ssize(problem.d_outputs.at("y")));
  on_each_set([&] {
    const Tensors exact = solve<double>(problem, Run::kForwardAndBackward).gradients,
                  single = solve<float>(problem, Run::kForwardAndBackward).gradients;
    for (const auto& entry : slopes) {
      INFO(entry.first);
      const Slope& slope = entry.second;
      const Values& gradient = exact.at(entry.first);
      const double predicted = std::inner_product(gradient.begin(), gradient.end(), slope.direction.begin(), 0.0);
      CHECK_LE(std::abs(predicted - slope.value), slope.error);
      CHECK_LE(largest_difference(single.at(entry.first), gradient), tolerance<float>(gradient, terms));
    }
  });
}

struct Setting {
  Index hidden = 7, layers = 2;
  Directions directions = Directions::kBoth;
  std::vector<Index> lengths{3, 0, 5, 1};
  Index table_rows = 0;
  Dropout dropout{};
};

void check_cells(const Setting& setting) {
  const Threads one(1);  // test_threads.cpp compares other counts with this one
  for (Variant& variant : variants(5, setting.hidden)) {
    // The norm of two numbers is all but a step, which finite differences cannot follow.
    if (variant.shape.layer_norm) variant.shape.hidden = most(setting.hidden, 3);
    INFO(variant.name, " of ", variant.shape.hidden, " units");
    variant.shape.layers = setting.layers;
    variant.shape.directions = setting.directions;
    Problem problem(variant.shape, setting.lengths, setting.table_rows);
    problem.dropout = setting.dropout;
    check_gradients(problem);
  }
}

TEST_CASE("gradients of one layer at sizes around a vector and a panel") {
  for (const Index hidden : {2, 16, 17, 67}) {
    check_cells({.hidden = hidden, .layers = 1, .directions = Directions::kForward});
  }
}

TEST_CASE("gradients of stacks") {
  check_cells({.layers = 3});
  check_cells({.directions = Directions::kReverse});
}

TEST_CASE("gradients when there are no steps") {
  check_cells({.lengths = {0, 0}});
  check_cells({.lengths = {}});
}

TEST_CASE("gradients under dropout") {
  check_cells({.dropout = {.between_layers = 0.3, .seed = 1}});
  check_cells({.dropout = {.recurrent = 0.4, .seed = 2}});
}

TEST_CASE("gradients of a table") { check_cells({.table_rows = 6}); }

TEST_CASE("gradients over several bands of sequences") {
  const Setting setting{.hidden = 3, .layers = 1, .lengths = ragged_lengths(150, 4)};
  const Threads one(1);
  REQUIRE_EQ(make_schedule(variants(5, 3).front().shape, setting.lengths, 8, true).shares.at(0).size(), 2);
  check_cells(setting);
}

TEST_CASE("gradients over several chunks of steps") {
  Setting setting{.hidden = 3, .layers = 1, .lengths = {140, 0, 75, 61}, .dropout = {.recurrent = 0.2}};
  const Band band = make_schedule(variants(5, 3).front().shape, setting.lengths, 8, true).shares.at(0).at(0);
  REQUIRE_LT(2 * chunk_rows(band, gradient_depth(1)), band.rows);
  check_cells(setting);
  setting.table_rows = 4;
  check_cells(setting);
}

TEST_CASE("saturated gates have finite gradients") {
  for (const Variant& variant : variants(1, 19)) {
    if (variant.shape.activation == Activation::kRelu || variant.shape.activation == Activation::kIdentity) continue;
    INFO(variant.name);
    Problem problem(variant.shape, {8});
    problem.inputs["x"] = {88, -88, 89, -89, 1e4, -1e4, 1e30, -1e30};
    for (double& weight : problem.inputs.at(parameter_name("weight_ih", 0))) weight = std::copysign(1, weight);
    on_each_set([&] {
      for (const auto& entry : solve<float>(problem, Run::kForwardAndBackward).gradients) {
        CHECK_UNARY(std::isfinite(largest_magnitude(entry.second)));
      }
    });
  }
}

}  // namespace
}  // namespace pyrnn::test
