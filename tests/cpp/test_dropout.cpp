// Dropout's masks, alone and inside the engine.
#include "network.hpp"
#include "ops/dropout.hpp"

namespace pyrnn::test {
namespace {

constexpr Index kRows = 200, kColumns = 101, kCount = kRows * kColumns;

template <class T>
std::vector<T> dropped_ones(double rate, std::uint64_t seed) {
  std::vector<T> values(kCount, 1);
  dropout<T>(contiguous(values.data(), kRows, kColumns), rate, seed, {values.data(), kColumns});
  return values;
}

/// Five standard deviations of a binomial count.
void check_count(Index count, Index trials, double chance) {
  const double mean = static_cast<double>(trials) * chance;
  CHECK_LE(std::abs(static_cast<double>(count) - mean), 5 * std::sqrt(mean * (1 - chance)));
}

TEST_CASE_TEMPLATE("dropout zeroes its share and scales the rest", T, float, double) {
  on_each_set([] {
    for (const double rate : {0.0, 0.1, 0.75, 1.0}) {
      const std::vector<T> values = dropped_ones<T>(rate, 3);
      const Index zeros = std::ranges::count(values, T{0});
      check_count(zeros, kCount, rate);
      if (rate < 1) CHECK_EQ(std::ranges::count(values, static_cast<T>(1 / (1 - rate))), kCount - zeros);
    }
  });
}

TEST_CASE("a seed gives one mask in every precision and instruction set") {
  const std::vector<float> expected = dropped_ones<float>(0.5, 3);
  on_each_set([&] {
    CHECK_EQ(largest_difference(dropped_ones<float>(0.5, 3), expected), 0);
    CHECK_EQ(largest_difference(dropped_ones<double>(0.5, 3), expected), 0);
  });
}

TEST_CASE("masks are independent between seeds, rows and columns") {
  const std::vector<float> first = dropped_ones<float>(0.5, 3), second = dropped_ones<float>(0.5, 4);
  const auto check_independent = [&](const std::vector<float>& other, Index shift) {
    Index agreeing = 0;
    for (Index i = shift; i < kCount; ++i) agreeing += first[i] == other[i - shift];
    check_count(agreeing, kCount - shift, 0.5);
  };
  check_independent(second, 0);
  for (const Index shift : {Index{1}, Index{16}, kColumns}) check_independent(first, shift);
}

TEST_CASE("recurrent dropout holds its mask over time") {
  // With h = mask * h_before from h = 1, a unit is 2, 4, 8 or always 0.
  Problem problem({.cell = Cell::kElman, .inputs = 1, .hidden = kColumns, .activation = Activation::kIdentity}, {3});
  for (auto& [name, values] : problem.inputs) std::ranges::fill(values, name == "h" ? 1 : 0);
  for (Index i = 0; i < kColumns; ++i) problem.inputs.at(parameter_name("weight_hh", 0))[i * kColumns + i] = 1;
  problem.dropout.recurrent = 0.5;
  on_each_set([&] {
    const Values y = solve<float>(problem, Run::kForward).outputs.at("y");
    check_count(std::ranges::count(y, 2), kColumns, 0.5);
    for (Index i = kColumns; i < 3 * kColumns; ++i) CHECK_EQ(y[i], 2 * y[i - kColumns]);
  });
}

TEST_CASE("dropout between layers follows the seed, and spares the first layer") {
  Problem problem({.cell = Cell::kGru, .inputs = 3, .hidden = 9, .layers = 2}, {4});
  const auto outputs = [&](double rate, std::uint64_t seed) {
    problem.dropout = {.between_layers = rate, .seed = seed};
    return solve<float>(problem, Run::kForward).outputs;
  };
  const Tensors plain = outputs(0, 1), dropped = outputs(0.5, 1);
  CHECK_UNARY(outputs(0.5, 1) == dropped);
  CHECK_UNARY(outputs(0.5, 2) != dropped);
  CHECK_UNARY(std::equal(plain.at("h").begin(), plain.at("h").begin() + 9, dropped.at("h").begin()));
}

}  // namespace
}  // namespace pyrnn::test
