// Matrices that own their numbers, and their gradients by finite differences.
#pragma once

#include <numeric>

#include "support.hpp"

namespace pyrnn::test {

using Values = std::vector<double>;

inline constexpr Index kWidths[] = {1, 7, 19, 70};

struct Table {
  Table(Index row_count, Index width) : rows(row_count), columns(width), values(rows * columns, kNan<double>) {}
  Table(Index row_count, Index width, Random& random)
      : rows(row_count), columns(width), values(random.values(rows * columns)) {}

  Matrix<double> matrix() { return contiguous(values.data(), rows, columns); }
  double* operator[](Index row) { return values.data() + row * columns; }

  Index rows, columns;
  Values values;
};

inline double dot(const double* a, const double* b, Index n) { return std::inner_product(a, a + n, b, 0.0); }

/// The gradient, with respect to `input`, of the sum of output() times `dy`.
Values finite_differences(Table& input, const Table& dy, const auto& output) {
  constexpr double kStep = 1e-6;
  Values gradient;
  for (double& value : input.values) {
    const double original = value;
    const auto loss_at = [&](double moved) {
      value = moved;
      return dot(output().values.data(), dy.values.data(), std::ssize(dy.values));
    };
    gradient.push_back((loss_at(original + kStep) - loss_at(original - kStep)) / (2 * kStep));
    value = original;
  }
  return gradient;
}

}  // namespace pyrnn::test
