// The matrix product and the packing that feeds it.
#include "engine/linear.hpp"
#include "support.hpp"

namespace pyrnn::test {
namespace {

constexpr int kGuard = -777;

/// B (k, n) in the layout that kernels/table.hpp draws.
template <class T>
std::vector<T> plain_panels(const std::vector<T>& b, Index k, Index n) {
  const Index panel = kernels<T>().panel;
  const Index padded = round_up(n, kernels<T>().lanes);
  std::vector<T> panels(round_up(n, panel) * k, kGuard);
  for (Index i = 0; i < k * padded; ++i) {
    const Index row = i / padded, column = i % padded;
    panels[(column / panel * k + row) * panel + column % panel] = column < n ? b[row * n + column] : 0;
  }
  return panels;
}

enum class Seed : std::uint8_t { kNone, kBias, kMatrix, kItself, kCount };

/// A's strides, the seed and the order of the panels are drawn at random. C has guards on every side.
template <class T>
void check_product(Index m, Index n, Index k, Random& random) {
  const auto seed = static_cast<Seed>(random.below(static_cast<Index>(Seed::kCount)));
  const bool transposed = random.below(2), reversed = random.below(2);
  INFO("m ", m, ", n ", n, ", k ", k, ", seed ", int(seed), ", transposed ", transposed, ", reversed ", reversed);
  const Index gap = random.below(3), a_row = transposed ? 1 : k + gap, a_depth = transposed ? m + gap : 1;
  const Index seed_row = seed == Seed::kBias ? 0 : n, c_row = n + 3;
  const auto a = random.values<T>(most(1, m * a_row + k * a_depth)), b = random.values<T>(k * n);
  const auto seeds = random.values<T>(seed == Seed::kBias ? n : m * n), panels = plain_panels(b, k, n);

  std::vector<T> c((m + 2) * c_row, kGuard);
  const Rows<T> inside{c.data() + c_row + 1, c_row};
  for (Index row = 0; seed == Seed::kItself && row < m; ++row) std::copy_n(seeds.data() + row * n, n, inside[row]);
  const Rows<const T> start = seed == Seed::kNone     ? Rows<const T>{}
                              : seed == Seed::kItself ? Rows<const T>(inside)
                                                      : Rows<const T>{seeds.data(), seed_row};
  kernels<T>().multiply({m, n, k, a.data(), a_row, a_depth, panels.data(), start, inside, reversed});

  Index wrong = 0;
  for (Index i = 0; i < m * n; ++i) {
    const Index row = i / n, column = i % n;
    double sum = seed == Seed::kNone ? 0 : seeds[row * seed_row + column], size = std::abs(sum);
    for (Index depth = 0; depth < k; ++depth) {
      const double term = static_cast<double>(a[row * a_row + depth * a_depth]) * b[depth * n + column];
      sum += term;
      size += std::abs(term);
    }
    wrong += !(std::abs(inside[row][column] - sum) <= static_cast<double>(k) * kEpsilon<T> * size);
    inside[row][column] = kGuard;
  }
  CHECK_EQ(wrong, 0);
  CHECK_EQ(std::ranges::count(c, T{kGuard}), std::ssize(c));
}

TEST_CASE_TEMPLATE("every tile shape matches the plain product", T, float, double) {
  on_each_set([] {
    Random random;
    const Index lanes = kernels<T>().lanes;
    for (Index m = 0; m <= 13; ++m) {
      for (Index vectors = 0; vectors <= 14; ++vectors) {
        check_product<T>(m, vectors * lanes, 5 + random.below(8), random);
        check_product<T>(m, vectors * lanes + 1 + random.below(lanes - 1), random.below(10), random);
      }
    }
  });
}

TEST_CASE_TEMPLATE("products of several blocks match the plain product", T, float, double) {
  on_each_set([] {
    Random random;
    for (int repeat = 0; repeat < 6; ++repeat) {
      for (const Index m : {47, 49, 96, 97, 200}) check_product<T>(m, 1 + random.below(140), random.below(12), random);
      for (const Index k : {512, 513, 1027}) check_product<T>(1 + random.below(15), 1 + random.below(80), k, random);
    }
  });
}

TEST_CASE_TEMPLATE("a row has the same bits alone as in a batch", T, float, double) {
  on_each_set([] {
    constexpr Index kInputs = 521, kOutputs = 83;
    Random random;
    const auto w = random.values<T>(kOutputs * kInputs), bias = random.values<T>(kOutputs);
    const Linear<T> linear(contiguous(w.data(), kOutputs, kInputs), bias.data(), false);
    for (const Index rows : {2, 5, 7, 23}) {
      const auto x = random.values<T>(rows * kInputs);
      std::vector<T> together(rows * kOutputs), alone(rows * kOutputs, kNan<T>);
      linear.forward({x.data(), kInputs}, rows, {together.data(), kOutputs}, {0, kOutputs});
      for (Index row = 0; row < rows; ++row) {
        linear.forward({&x[row * kInputs], 0}, 1, {&alone[row * kOutputs], 0}, {0, kOutputs}, row % 2 == 1);
      }
      CHECK_UNARY(same_bits(together, alone));
    }
  });
}

TEST_CASE_TEMPLATE("both ways of packing give the documented layout", T, float, double) {
  on_each_set([] {
    Random random;
    for (const Index k : {1, 7, 8, 17, 33}) {
      for (const Index n : {1, 3, 16, 31, 64, 65, 131}) {
        INFO("k ", k, ", n ", n);
        const auto b = random.values<T>(k * n);
        std::vector<T> transposed(b.size()), expected = plain_panels(b, k, n);
        for (Index i = 0; i < k * n; ++i) transposed[i % n * k + i / n] = b[i];
        expected.push_back(kGuard);
        std::vector<T> from_rows(expected.size(), kGuard), from_columns = from_rows;
        kernels<T>().pack(row_pointers(contiguous(b.data(), k, n)).data(), k, {0, n}, from_rows.data());
        kernels<T>().pack_transposed(contiguous(transposed.data(), n, k), from_columns.data());
        CHECK_UNARY(same_bits(from_rows, expected));
        CHECK_UNARY(same_bits(from_columns, expected));
      }
    }
  });
}

}  // namespace
}  // namespace pyrnn::test
