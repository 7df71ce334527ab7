// Softmax and the losses, each fused with its gradient.
#pragma once

#include "kernels/table.hpp"
#include "simd/activations.hpp"

namespace pyrnn::PYRNN_ISA {

/// Returns log(sum(exp(logits))) in two parts, and passes each exp(logit - peak) to `keep`.
template <class T, class Keep>
PYRNN_INLINE auto exponentiate(const T* logits, Index n, Keep keep) {
  constexpr T kLowest = std::numeric_limits<T>::lowest();
  const auto read = [&](Index at, Index count) PYRNN_LAMBDA {
    return count == kLanes<T>      ? load(logits + at)
           : first_lanes<T>(count) ? load(logits + at, count)
                                   : broadcast(kLowest);
  };
  Vec<T> peaks = broadcast(kLowest), totals{};
  each_vector<T>({0, n}, [&](Index at, Index count) PYRNN_LAMBDA { peaks = at_least(read(at, count), peaks); });
  const T peak = largest(peaks);
  each_vector<T>({0, n}, [&](Index at, Index count) PYRNN_LAMBDA {
    const Vec<T> e = exp(read(at, count) - peak);
    totals += e;
    keep(at, e, count);
  });
  struct Parts {
    T peak, total, log_total;
  };
  const T total = sum(totals);
  if constexpr (sizeof(T) == 4) return Parts{peak, total, __builtin_logf(total)};
  else return Parts{peak, total, __builtin_log(total)};
}

template <class T>
T softmax(T* logits, Index n, T scale) {
  const auto parts =
      exponentiate(logits, n, [&](Index at, Vec<T> e, Index count) PYRNN_LAMBDA { store(logits + at, e, count); });
  const T factor = scale / parts.total;
  each_vector<T>({0, n}, [&](Index at, Index count)
                             PYRNN_LAMBDA { store(logits + at, load(logits + at, count) * factor, count); });
  return parts.peak + parts.log_total;
}

template <class T>
void log_softmax(T* logits, Index n) {
  const auto parts = exponentiate(logits, n, [](Index, Vec<T>, Index) PYRNN_LAMBDA {});
  each_vector<T>({0, n}, [&](Index at, Index count) PYRNN_LAMBDA {
    store(logits + at, load(logits + at, count) - parts.peak - parts.log_total, count);
  });
}

template <class T>
T pointwise_loss(Loss kind, T* outputs, const T* targets, const T* quantiles, Index n, T scale) {
  using V = Vec<T>;
  V total{};
  each_vector<T>({0, n}, [&](Index at, Index count) PYRNN_LAMBDA {
    const V output = load(outputs + at, count), target = load(targets + at, count), error = output - target;
    V loss, slope;
    if (kind == Loss::kSigmoidCrossEntropy) {
      loss = at_least(output, V{}) - output * target + log1p_unit(exp(-abs(output)));
      slope = sigmoid(output) - target;
    } else if (kind == Loss::kSquared) {
      loss = error * error;
      slope = 2 * error;
    } else if (kind == Loss::kHuber) {
      slope = at_most(at_least(error, constant<V>(-1)), constant<V>(1));
      loss = slope * (error - slope / 2);
    } else {
      const V under = kind == Loss::kQuantile ? -load(quantiles + at, count) : constant<V>(-1);
      const V over = kind == Loss::kQuantile ? 1 + under : constant<V>(1);
      slope = error > 0 ? over : error < 0 ? under : V{};
      loss = slope * error;
    }
    const auto real = first_lanes<T>(count) & (target == target);  // NOLINT(misc-redundant-expression): not NaN
    total += real ? loss : V{};
    store(outputs + at, real ? slope * scale : V{}, count);
  });
  return sum(total);
}

}  // namespace pyrnn::PYRNN_ISA
