// One step along CTC's trellis, in logarithms.
#pragma once

#include "kernels/table.hpp"
#include "simd/activations.hpp"

namespace pyrnn::PYRNN_ISA {

/// log(exp(a) + exp(b)).
template <class V>
PYRNN_INLINE V log_add(V a, V b) {
  return at_least(a, b) + log1p_unit(exp(-abs(a - b)));
}

/// A blank is entered from itself and from the label before it. The label after it is entered from itself and from
/// those same two, so their sum serves twice; but a repeated label only from the blank.
template <class T>
T ctc_step(const CtcStep<T>& step) {
  using V = Vec<T>;
  const Index n = step.pairs, after = n + (step.backward ? 0 : 1), before = n + (step.backward ? 1 : 0);
  const V impossible = broadcast(kImpossible<T>);
  V peaks = impossible;
  for (Index at = 0; at < 2 * n; at += kLanes<T>) peaks = at_least(load(step.from + at), peaks);
  const T peak = largest(peaks);
  for (Index at = 0; at < n; at += kLanes<T>) {
    const auto read = [&](Index first) PYRNN_LAMBDA { return at_least(load(step.from + first + at), impossible); };
    const V blank = read(0), into_blank = log_add(blank, read(before));
    const V into_label = log_add(read(after), load(step.repeats + at) > 0 ? blank : into_blank);
    store(step.to + at, into_blank - peak);
    store(step.to + after + at, into_label - peak);
  }
  step.to[step.backward ? 2 * n : n] = kImpossible<T>;
  return peak;
}

}  // namespace pyrnn::PYRNN_ISA
