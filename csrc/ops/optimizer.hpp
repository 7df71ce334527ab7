// SGD, RMSprop, Adam and Muon, with gradient-norm clipping and decoupled weight decay fused into the update.
#pragma once

#include <span>

#include "kernels/table.hpp"

namespace pyrnn {

struct OptimizerSettings {
  Rule rule = Rule::kAdam;
  double learning_rate = 1e-3;
  double momentum = 0;      // Adam's beta1
  double square_decay = 0;  // Adam's beta2, RMSprop's alpha
  double epsilon = 0, weight_decay = 0;
  double clip_norm = 0;  // 0 for none
};

/// One parameter, its gradient and its running averages.
///
/// A table that is updated by rows (an embedding) has `last_step`. Such a row keeps no momentum: under Adam it goes
/// at once about as far as momentum would have carried it. Its decays catch up on the steps that it sat out.
template <class T>
struct Trained {
  T* weights = nullptr;
  Index width = 1;              // of a row
  const T* gradient = nullptr;  // `count` rows
  Index count = 0;
  const Id* rows = nullptr;  // which rows those are, each at most once; null for all in order
  T *mean = nullptr, *square = nullptr;
  Index* last_step = nullptr;  // a value a row
  bool decays = true;          // weight decay applies
  bool orthogonal = false;     // a matrix that takes Muon's step, whatever the rule; it needs `mean`
};

/// Takes step number `step`, counted from 1, and returns the gradient's norm before clipping.
/// If that is not finite, or the step would overflow, it changes nothing and returns a value that is not finite.
template <class T>
double optimizer_step(const OptimizerSettings& settings, Index step, std::span<const Trained<T>> parameters);

}  // namespace pyrnn
