// An immutable, packed copy of a stack's weights. Tapes and streams share it, so later updates cannot reach them.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "engine/architecture.hpp"
#include "engine/linear.hpp"

namespace pyrnn {

/// One direction of one layer.
template <class T>
struct PassWeights {
  Linear<T> input;
  std::vector<Linear<T>> phases;
  Grid<T> peephole;  // one row of three slots
};

template <class T>
class Pack {
 public:
  /// `parameters` has an entry a pass: layer by layer, the forward direction first.
  Pack(const Architecture& architecture, std::span<const Parameters<const T>> parameters, bool trainable);

  const PassWeights<T>& pass(Index index) const { return *passes_[static_cast<std::size_t>(index)]; }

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
