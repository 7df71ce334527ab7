// The engine's entry points: a ragged batch through all layers and directions, and back.
// Shapes are the caller's responsibility; the Python bindings check them. Under an Interrupt::Scope, they may throw
// Interrupted.
#pragma once

#include <memory>
#include <vector>

#include "engine/sweep.hpp"

namespace pyrnn {

/// The input is `x`, or else rows of `table` picked by `ids`, which multiplies each distinct row only once.
template <class T>
struct Batch {
  std::vector<Index> lengths;
  Sequences<const T> x{};
  Matrix<const T> table{};
  Sequences<const Id> ids{};
  State<const T> initial{};
};

template <class T>
struct Results {
  Sequences<T> y{};
  State<T> final{};
};

struct Dropout {
  double between_layers = 0, recurrent = 0;
  std::uint64_t seed = 0;
};

/// Everything that backward needs. It owns its memory, and backward does not change it.
template <class T>
struct Tape {
  std::shared_ptr<const Pack<T>> pack;
  std::vector<Index> lengths;
  Dropout dropout;
  Schedule schedule;
  Grid<T> table;
  Index table_rows = 0;
  std::vector<std::vector<Track<T>>> tracks;  // by pass and share, then by band
};

/// Where backward writes. All but `parameters` may be absent.
template <class T>
struct Gradients {
  std::vector<Parameters<T>> parameters;  // an entry a pass
  Sequences<T> x{};
  Rows<T> table{};
  State<T> initial{};
  std::vector<PerStep<T>> deltas{};  // an entry a pass
};

/// One pass's states and activated gates at every step.
template <class T>
struct Trace : PerStep<T> {
  Sequences<T> gates{};
};

template <class T>
void infer(const Pack<T>& pack, const Batch<T>& batch, const Results<T>& results);

template <class T>
Tape<T> forward(std::shared_ptr<const Pack<T>> pack, const Batch<T>& batch, const Results<T>& results,
                const Dropout& dropout);

template <class T>
void backward(const Tape<T>& tape, const Sequences<const T>& dy, State<const T> d_final, const Gradients<T>& gradients);

template <class T>
void read_trace(const Tape<T>& tape, Index pass, const Trace<T>& trace);

}  // namespace pyrnn
