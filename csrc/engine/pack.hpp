// An immutable, packed copy of a stack's weights. Tapes and streams share it, so later updates cannot reach them.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "engine/architecture.hpp"
#include "engine/linear.hpp"
#include "engine/norm.hpp"

namespace pyrnn {

/// One direction of one layer.
template <class T>
struct PassWeights {
  Linear<T> input;
  Norm<T> input_norm;
  std::vector<Linear<T>> phases{};  // absent for a phase with no product
  std::vector<Norm<T>> norms{};     // one a phase
  Grid<T> peephole{};               // one row of three slots

  /// y = U x + b_ih, or LN(U x). For backward, a norm leaves U x in `raw` and fills `moments`, if they are given.
  void project(Rows<const T> x, Index rows, Rows<T> y, Index threads, Rows<T> raw = {}, Rows<T> moments = {}) const {
    input.forward(x, {raw ? raw : y, rows, padded<T>(input.outputs())}, threads);
    if (input_norm) input_norm.forward(raw ? raw : y, rows, y, moments);
  }
};

template <class T>
class Pack {
 public:
  /// `parameters` has an entry a pass: layer by layer, the forward direction first.
  Pack(const Architecture& architecture, std::span<const Parameters<const T>> parameters, bool trainable);

  const PassWeights<T>& pass(Index index) const { return *passes_[static_cast<std::size_t>(index)]; }

  /// Where a phase's product lies in a row of `StepRows::raw`; past the last phase, that row's width.
  Index raw_column(std::size_t phase) const {
    Index column = 0;
    for (std::size_t i = 0; i < phase; ++i) column += padded<T>(pass(0).phases[i].outputs());
    return column;
  }

  const Architecture architecture;
  const Recipe recipe;
  const Index slot;  // `hidden`, padded
  const bool trainable;

 private:
  std::vector<std::unique_ptr<PassWeights<T>>> passes_;
};

/// Calls body(direction, threads). Up to three threads, each direction gets its own, as it does in the time loop.
template <class Body>
void each_direction(Index directions, Index threads, const Body& body) {
  if (directions == 2 && threads / 2 == 1) return parallel_for(2, [&](Index direction) { body(direction, 1); });
  for (Index direction = 0; direction < directions; ++direction) body(direction, threads);
}

}  // namespace pyrnn
