// Losses over a batch. Each replaces the outputs by `scale` times their gradient, and returns the weighted sum E.
// `weights` has one value a row, or is null.
#pragma once

#include "ops/rows.hpp"

namespace pyrnn {

inline double softmax_work(Index columns) { return 3 * copy_work(columns + 64); }

/// A negative target is skipped. With `smoothing`, the gradient is that for targets which spread so much of their
/// probability over all columns; E stays the plain loss.
template <class T>
double softmax_cross_entropy(Matrix<T> logits, const Id* targets, const T* weights, double scale,
                             double smoothing = 0) {
  return sum_over_rows(logits.rows, softmax_work(logits.columns), [&](Index row) -> double {
    if (targets[row] < 0) {
      std::fill_n(logits[row], logits.columns, T{});
      return 0;
    }
    const double weight = weights ? weights[row] : 1;
    const T factor = static_cast<T>(weight * scale), wanted = logits[row][targets[row]];
    const T log_total = kernels<T>().softmax(logits[row], logits.columns, factor);
    logits[row][targets[row]] -= factor * static_cast<T>(1 - smoothing);
    if (smoothing > 0) {
      const T spread = factor * static_cast<T>(smoothing / static_cast<double>(logits.columns));
      kernels<T>().combine(Operator::kSubtract, logits[row], {logits[row], false}, {&spread, true}, logits.columns);
    }
    return weight * (static_cast<double>(log_total) - wanted);
  });
}

/// A NaN target is skipped. `quantiles` has one value a column, for Loss::kQuantile.
template <class T>
double pointwise_loss(Loss kind, Matrix<T> outputs, Rows<const T> targets, const T* quantiles, const T* weights,
                      double scale) {
  return sum_over_rows(outputs.rows, softmax_work(outputs.columns), [&](Index row) {
    const double weight = weights ? weights[row] : 1;
    return weight * kernels<T>().pointwise_loss(kind, outputs[row], targets[row], quantiles, outputs.columns,
                                                static_cast<T>(weight * scale));
  });
}

template <class T>
void log_softmax(Matrix<T> logits) {
  each_row(logits.rows, softmax_work(logits.columns),
           [&](Index row) { kernels<T>().log_softmax(logits[row], logits.columns); });
}

}  // namespace pyrnn
