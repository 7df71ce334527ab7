// Operations on each element or each row alone, and a convolution's index arithmetic, against their definitions.
#include <functional>

#include "ops/convolution.hpp"
#include "ops/elementwise.hpp"
#include "ops/normalization.hpp"
#include "tables.hpp"

namespace pyrnn::test {
namespace {

struct Definition {
  Function function;
  double (*value)(double);
  double (*slope)(double);
  bool keeps_input;
};

double logistic(double x) { return 1 / (1 + std::exp(-x)); }

constexpr Definition kDefinitions[] = {
    {Function::kRelu, [](double x) { return std::max(x, 0.0); }, [](double x) { return x > 0 ? 1.0 : 0.0; }, false},
    {Function::kTanh, [](double x) { return std::tanh(x); }, [](double x) { return std::pow(std::cosh(x), -2); },
     false},
    {Function::kSigmoid, logistic, [](double x) { return logistic(x) * logistic(-x); }, false},
    {Function::kSilu, [](double x) { return x * logistic(x); },
     [](double x) { return logistic(x) * (1 + x * logistic(-x)); }, true},
    {Function::kExp, [](double x) { return std::exp(x); }, [](double x) { return std::exp(x); }, false},
    {Function::kLog, [](double x) { return std::log(x); }, [](double x) { return 1 / x; }, true},
    {Function::kAbs, [](double x) { return std::abs(x); }, [](double x) { return x > 0 ? 1.0 : -1.0; }, true},
};

TEST_CASE_TEMPLATE("each function and its slope, in every lane and tail", T, float, double) {
  on_each_set([] {
    Random random;
    for (const Definition& defined : kDefinitions) {
      for (Index n = 1; n <= kLongestRow; ++n) {
        std::vector<T> x = random.values<T>(n, 3), dy = random.values<T>(n), y(n), dx(n);
        Values values, slopes;
        for (Index i = 0; i < n; ++i) {
          if (defined.function == Function::kLog) x[i] = std::exp(x[i]);
          values.push_back(defined.value(x[i]));
          slopes.push_back(dy[i] * defined.slope(x[i]));
        }
        const auto row = [n](std::vector<T>& numbers) { return contiguous(numbers.data(), 1, n); };
        apply<T>(defined.function, row(x), row(y));
        apply_backward<T>(defined.function, row(defined.keeps_input ? x : y), row(dy), row(dx));
        CHECK_LE(largest_difference(y, values), 8 * kEpsilon<T> * std::max(1.0, largest_magnitude(values)));
        CHECK_LE(largest_difference(dx, slopes), 8 * kEpsilon<T> * std::max(1.0, largest_magnitude(slopes)));
      }
    }
  });
}

TEST_CASE_TEMPLATE("exp and log over the whole range of their type", T, float, double) {
  using Limits = std::numeric_limits<T>;
  on_each_set([] {
    const auto of = [](Function function, T x) {
      kernels<T>().apply(function, &x, &x, 1);
      return x;
    };
    for (const T x : {Limits::min(), T{0.5}, Limits::max()})
      CHECK_LE(std::abs(of(Function::kLog, x) / std::log(x) - 1), 4 * kEpsilon<T>);
    CHECK_EQ(of(Function::kLog, 0), -Limits::infinity());
    CHECK(std::isnan(of(Function::kLog, -1)));
    CHECK_EQ(of(Function::kExp, 1000), Limits::infinity());
    CHECK_EQ(of(Function::kExp, -Limits::infinity()), 0);
    for (const Definition& defined : kDefinitions) CHECK(std::isnan(of(defined.function, kNan<T>)));
  });
}

TEST_CASE("arithmetic repeats a row, a column or a number, and skips the gaps between rows") {
  const std::pair<Operator, std::function<double(double, double)>> operators[] = {
      {Operator::kAdd, std::plus{}},
      {Operator::kSubtract, std::minus{}},
      {Operator::kMultiply, std::multiplies{}},
      {Operator::kDivide, std::divides{}}};
  constexpr Index kRows = 40;
  on_each_set([&] {
    Random random;
    for (const Index width : kWidths) {
      Table whole(kRows, width, random), wider(kRows, width + 3, random), y(kRows, width), expected(kRows, width);
      const Matrix<const double> forms[] = {whole.matrix(),
                                            {wider.matrix(), kRows, width},
                                            {wider.matrix(), 1, width},
                                            {wider.matrix(), kRows, 1},
                                            {wider.matrix(), 1, 1}};
      for (const auto& [op, defined] : operators) {
        const auto check = [&, op = op, &defined = defined](Matrix<const double> a, Matrix<const double> b) {
          for (Index row = 0; row < kRows; ++row) {
            for (Index i = 0; i < width; ++i)
              expected[row][i] = defined(a[row % a.rows][i % a.columns], b[row % b.rows][i % b.columns]);
          }
          combine<double>(op, a, b, y.matrix());
          CHECK(same_bits(y.values, expected.values));
        };
        for (const Matrix<const double>& form : forms) {
          check(whole.matrix(), form);
          check(form, whole.matrix());
        }
      }
    }
  });
}

TEST_CASE("sums and joins of matrices with gaps") {
  on_each_set([] {
    Random random;
    for (const Index width : kWidths) {
      Table x(50, width + 2, random), joined(50, width + 2), sums(50, 1), expected(50, 1);
      const Matrix<const double> parts[] = {{x.matrix(), 50, width}, {x.matrix().from(0, width), 50, 2}};
      concatenate<double>(parts, joined.matrix());
      CHECK(same_bits(joined.values, x.values));
      for (Index row = 0; row < x.rows; ++row) *expected[row] = std::reduce(x[row], x[row] + width);
      sum_across<double>(parts[0], sums.matrix());
      CHECK_LE(largest_difference(sums.values, expected.values), 1e-13);
      CHECK_LE(std::abs(total(parts[0]) - std::reduce(expected.values.begin(), expected.values.end())), 1e-12);
      CHECK_LE(std::abs(total<double>(x.matrix()) - std::reduce(x.values.begin(), x.values.end())), 1e-12);
    }
  });
}

TEST_CASE("layer normalisation") {
  on_each_set([] {
    Random random;
    for (const Index width : kWidths) {
      constexpr double kFloor = 1e-3;
      Table x(3, width, random), gain(1, width, random), bias(1, width, random), dy(3, width, random);
      const auto defined = [&] {
        Table y = x;
        for (Index row = 0; row < x.rows; ++row) {
          const double mean = std::reduce(x[row], x[row] + width) / static_cast<double>(width);
          for (Index i = 0; i < width; ++i) y[row][i] -= mean;
          const double deviation = std::sqrt(dot(y[row], y[row], width) / static_cast<double>(width) + kFloor);
          for (Index i = 0; i < width; ++i) y[row][i] = gain[0][i] * y[row][i] / deviation + bias[0][i];
        }
        return y;
      };
      Table y(3, width), moments(3, 2), dx(3, width), d_gain(1, width), d_bias(1, width);
      layer_norm<double>(x.matrix(), gain[0], bias[0], kFloor, y.matrix(), moments.matrix());
      CHECK_LE(largest_difference(y.values, defined().values), 1e-13);
      layer_norm_backward<double>(x.matrix(), gain[0], moments.matrix(), dy.matrix(), dx.matrix(), d_gain[0],
                                  d_bias[0]);
      CHECK_LE(largest_difference(dx.values, finite_differences(x, dy, defined)), 1e-7);
      CHECK_LE(largest_difference(d_gain.values, finite_differences(gain, dy, defined)), 1e-7);
      CHECK_LE(largest_difference(d_bias.values, finite_differences(bias, dy, defined)), 1e-7);
    }
  });
}

TEST_CASE("softmax of each row") {
  on_each_set([] {
    Random random;
    for (const Index width : kWidths) {
      Table x(3, width, random), dy(3, width, random), y(3, width), dx(3, width);
      const auto defined = [&] {
        Table shares = x;
        for (double& value : shares.values) value = std::exp(value);
        for (Index row = 0; row < x.rows; ++row) {
          const double sum = std::reduce(shares[row], shares[row] + width);
          for (Index i = 0; i < width; ++i) shares[row][i] /= sum;
        }
        return shares;
      };
      softmax<double>(x.matrix(), y.matrix());
      CHECK_LE(largest_difference(y.values, defined().values), 1e-14);
      softmax_backward<double>(y.matrix(), dy.matrix(), dx.matrix());
      CHECK_LE(largest_difference(dx.values, finite_differences(x, dy, defined)), 1e-7);
    }
  });
}

TEST_CASE("a filter's taps stay within their own sequence") {
  const Index lengths[] = {3, 0, 1}, outputs[] = {2, 0, 1};
  std::vector<Id> rows(9);
  tapped_rows(ranges_of(lengths), outputs, {.count = 3, .stride = 2, .dilation = 2, .first = -2}, rows.data());
  CHECK(rows == std::vector<Id>{-1, 0, 2, 0, 2, -1, -1, 3, -1});
}

TEST_CASE("each matrix is transposed") {
  const Values from{1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12};
  Values to(from.size());
  transpose_each(from.data(), 2, 2, 3, to.data());
  CHECK(to == Values{1, 4, 2, 5, 3, 6, 7, 10, 8, 11, 9, 12});
}

}  // namespace
}  // namespace pyrnn::test
