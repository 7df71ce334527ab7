// Products in bfloat16 and int8, against the same roundings done in plain arithmetic.
#include "engine/linear.hpp"
#include "support.hpp"

namespace pyrnn::test {
namespace {

using Floats = std::vector<float>;

Floats rounded(Floats values, Index columns, Precision precision) {
  for (auto row = values.begin(); row != values.end(); row += columns) {
    const auto peak = static_cast<float>(largest_magnitude(Floats(row, row + columns)));
    std::for_each(row, row + columns, [&](float& value) {
      int exponent = 0;
      const float fraction = std::frexp(value, &exponent);
      value = precision == Precision::kInt8 ? std::nearbyint(value * (127 / peak)) * (peak / 127)
                                            : std::ldexp(std::nearbyint(256 * fraction), exponent - 8);
    });
  }
  return values;
}

/// The (m, n) sums over k of a(i, k) b(k, j).
std::vector<double> product(Index m, Index n, Index depth, const auto& a, const auto& b) {
  std::vector<double> c(m * n);
  for (Index i = 0; i < m * n; ++i) {
    for (Index k = 0; k < depth; ++k) c[i] += static_cast<double>(a(i / n, k)) * b(k, i % n);
  }
  return c;
}

void check_close(const Floats& got, const std::vector<double>& want, Index depth) {
  CHECK_LE(largest_difference(got, want), 4 * kEpsilon<float> * static_cast<double>(depth));  // operands are below 1
}

void check_products(Precision precision, Index rows, Index inputs, Index outputs) {
  INFO(rows, " rows, ", inputs, " inputs, ", outputs, " outputs");
  Random random;
  const Floats x = random.values<float>(rows * inputs), w = random.values<float>(outputs * inputs);
  const Floats bias = random.values<float>(outputs), dy = random.values<float>(rows * outputs);
  const bool native = narrow_kernels(precision), trainable = precision == Precision::kBfloat16;
  const Floats rx = native ? rounded(x, inputs, precision) : x, rw = rounded(w, inputs, precision);
  const Floats rdy = native ? rounded(dy, outputs, precision) : dy;
  const auto at = [](const Floats& m, Index columns) {
    return [&m, columns](Index i, Index j) { return m[i * columns + j]; };
  };
  const auto flipped = [](const Floats& m, Index columns) {
    return [&m, columns](Index i, Index j) { return m[j * columns + i]; };
  };

  const Linear<float> linear(contiguous(w.data(), outputs, inputs), bias.data(), trainable, 3, precision);
  Floats y(rows * outputs), dx(rows * inputs), dw(outputs * inputs);
  linear.forward({x.data(), inputs}, contiguous(y.data(), rows, outputs), 3);
  std::vector<double> want = product(rows, outputs, inputs, at(rx, inputs), flipped(rw, inputs));
  for (Index i = 0; i < rows * outputs; ++i) want[i] += bias[i % outputs];
  check_close(y, want, inputs);
  if (!trainable || rows < 32) return;  // shallower products stay in float32

  linear.backward({dy.data(), outputs}, contiguous(dx.data(), rows, inputs), 3);
  check_close(dx, product(rows, inputs, outputs, at(rdy, outputs), at(rw, inputs)), outputs);
  weight_gradient<float>(contiguous(dy.data(), rows, outputs), row_pointers(contiguous(x.data(), rows, inputs)).data(),
                         contiguous(dw.data(), outputs, inputs), nullptr, false, 3, precision);
  check_close(dw, product(outputs, inputs, rows, flipped(rdy, outputs), at(rx, inputs)), rows);
}

TEST_CASE("narrow products are exact but for their operands' rounding") {
  on_each_set([] {
    for (const Precision precision : {Precision::kBfloat16, Precision::kInt8}) {
      for (const Index rows : {1, 2, 3, 5, 33, 131}) {
        for (const Index inputs : {32, 33, 35, 70}) check_products(precision, rows, inputs, 32 + 47 * (inputs % 5));
      }
      check_products(precision, 40, 2101, 33);  // deeper than a block, and than the stack's buffer
    }
  });
}

TEST_CASE("int8 sums do not saturate at the greatest depth") {
  on_each_set([] {
    Floats w(2 * kMaxInt8Depth, 1), y(4);
    std::fill(w.begin() + kMaxInt8Depth, w.end(), -1.0F);
    const Linear<float> linear(contiguous(w.data(), 2, kMaxInt8Depth), nullptr, false, 1, Precision::kInt8);
    linear.forward({w.data(), kMaxInt8Depth}, contiguous(y.data(), 2, 2), 1);
    const auto n = static_cast<float>(kMaxInt8Depth);
    CHECK_LE(largest_difference(y, Floats{n, -n, -n, n}), 4 * kEpsilon<float> * n);
  });
}

}  // namespace
}  // namespace pyrnn::test
