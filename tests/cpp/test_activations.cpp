// The activations, as one step of an Elman network computes them, against the accuracy in simd/activations.hpp.
#include "runtime/memory.hpp"
#include "support.hpp"

namespace pyrnn::test {
namespace {

template <class T>
constexpr double kAccuracy = 1e-6 / kEpsilon<float> * kEpsilon<T>;

template <class T>
std::vector<T> activate(Maths maths, const std::vector<T>& z) {
  const FlushDenormals flush;
  const Index n = std::ssize(z);
  const auto input = Grid<T>::zeros(1, n), product = Grid<T>::zeros(1, n), out = Grid<T>::zeros(1, n);
  std::ranges::copy(z, product[0]);
  std::vector<T> y(n);
  const T* input_row = input[0];
  T* y_row = y.data();
  kernels<T>().forward_step[static_cast<int>(maths)](
      {{.rows = 1, .units = {0, n}, .width = n}, &input_row, product.from(0), out.from(0), {}, {}, {}, &y_row});
  return y;
}

/// Both signs of sizes from 1e-30 to 80, densest where the functions bend.
template <class T>
std::vector<T> sweep() {
  std::vector<T> z;
  for (double size = 1e-30; size < 80; size *= size < 1e-3 ? 1.1 : 1.0003) z.insert(z.end(), {T(size), T(-size)});
  return z;
}

/// The worst relative error, as a share of the allowance of kAccuracy + growth * |z|.
template <class T>
double worst_error(Maths maths, long double (*exact)(long double), double growth) {
  const std::vector<T> z = sweep<T>(), y = activate(maths, z);
  std::vector<double> shares;
  for (std::size_t i = 0; i < z.size(); ++i) {
    shares.push_back(static_cast<double>(y[i] / exact(z[i]) - 1) / (kAccuracy<T> + growth * std::abs(z[i])));
  }
  return largest_magnitude(shares);
}

TEST_CASE_TEMPLATE("tanh keeps its relative accuracy, also near 0", T, float, double) {
  on_each_set([] { CHECK_LE(worst_error<T>(Maths::kElmanTanh, [](long double z) { return std::tanh(z); }, 0), 1); });
}

TEST_CASE_TEMPLATE("sigmoid keeps its relative accuracy, also in its lower tail", T, float, double) {
  const auto sigmoid = [](long double z) { return 1 / (1 + std::exp(-z)); };
  on_each_set([&] { CHECK_LE(worst_error<T>(Maths::kElmanSigmoid, sigmoid, 0.06 * kAccuracy<T>), 1); });
}

TEST_CASE_TEMPLATE("activations saturate in every lane and tail", T, float, double) {
  on_each_set([] {
    for (const T size : {T{88}, T{89}, T{1e4}, T(1e30), std::numeric_limits<T>::infinity()}) {
      for (Index n = 1; n <= kLongestRow; ++n) {
        INFO(n, " values of size ", size);
        const std::vector<T> high(n, size), low(n, -size), ones(n, 1), minus_ones(n, -1);
        CHECK_UNARY(activate(Maths::kElmanTanh, high) == ones);
        CHECK_UNARY(activate(Maths::kElmanTanh, low) == minus_ones);
        CHECK_UNARY(activate(Maths::kElmanSigmoid, high) == ones);
        const std::vector<T> tail = activate(Maths::kElmanSigmoid, low);
        CHECK_LE(largest_magnitude(tail), 2 * std::exp(-88.0));
        CHECK_GE(std::ranges::min(tail), 0);
      }
    }
  });
}

TEST_CASE_TEMPLATE("a NaN comes through, in its own lane only", T, float, double) {
  on_each_set([] {
    for (const Maths maths : {Maths::kElmanTanh, Maths::kElmanSigmoid, Maths::kElmanRelu}) {
      for (Index lane = 0; lane < kLongestRow; ++lane) {
        std::vector<T> z = Random().values<T>(kLongestRow);
        z[lane] = kNan<T>;
        const std::vector<T> y = activate(maths, z);
        CHECK_UNARY(std::isnan(y[lane]));
        CHECK_EQ(std::ranges::count_if(y, [](T value) { return std::isnan(value); }), 1);
      }
    }
  });
}

TEST_CASE_TEMPLATE("the dense layer's tanh is the cell's", T, float, double) {
  on_each_set([] {
    for (Index n = 1; n <= kLongestRow; ++n) {
      std::vector<T> values = Random().values<T>(n, 3);
      const std::vector<T> expected = activate(Maths::kElmanTanh, values);
      kernels<T>().apply(Function::kTanh, values.data(), values.data(), n);
      CHECK_UNARY(same_bits(values, expected));
    }
  });
}

}  // namespace
}  // namespace pyrnn::test
