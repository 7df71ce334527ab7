// Steps a unidirectional stack as its input arrives. A stream is a small state over shared weights.
#pragma once

#include <memory>
#include <vector>

#include "engine/step.hpp"

namespace pyrnn {

/// `batch` sequences that step together. Once it is built, nothing that a stream does allocates memory, takes a lock or
/// uses the pool, and any chunking gives the bits of a whole-sequence call. Use each on one thread at a time.
template <class T>
class Stream {
 public:
  /// Throws std::invalid_argument if the pack has a reverse direction.
  explicit Stream(std::shared_ptr<const Pack<T>> pack, Index batch = 1);

  /// x is (batch, inputs) and y is (batch, output width), both contiguous.
  void step(const T* x, T* y) { run(x, 1, y); }
  /// x is (batch, steps, inputs) and y is (batch, steps, output width), both contiguous.
  void run(const T* x, Index steps, T* y) { run_part(x, steps, y, steps); }
  /// The same for `steps` consecutive steps of arrays whose sequences are `length` steps long.
  void run_part(const T* x, Index steps, T* y, Index length);

  /// A layer's live state, a row a sequence. `c` is absent but for an LSTM.
  Rows<T> h(Index layer) const { return h_.from((2 * layer + turn_) * batch_); }
  Rows<T> c(Index layer) const { return c_.from(layer * batch_); }
  void reset(Index row);

  const Architecture& architecture() const { return pack_->architecture; }
  Index batch() const { return batch_; }

 private:
  void run_layer(Index layer, Range rows, Rows<const T> x, Index steps, Rows<T> y);

  std::shared_ptr<const Pack<T>> pack_;
  Index batch_, group_, chunk_;  // rows step a group at a time, over a chunk of steps
  Grid<T> h_, c_;                // each layer has two blocks of h, which take turns; c is updated in place
  Index turn_ = 0;
  Grid<T> projected_, between_, saved_, middle_;
  Buffer<const T*> inputs_;
  Buffer<T*> outputs_;
  Stepper<T> stepper_;
};

}  // namespace pyrnn
