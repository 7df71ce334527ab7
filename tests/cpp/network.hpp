// Random problems for the engine, with every array under a name, so that tests can loop over them.
#pragma once

#include <map>

#include "engine/stack.hpp"
#include "support.hpp"

namespace pyrnn::test {

using Values = std::vector<double>;
using Tensors = std::map<std::string, Values>;

struct Variant {
  std::string name;
  Architecture shape;
};

/// One layer in one direction of every kind of cell.
std::vector<Variant> variants(Index inputs, Index hidden);

std::string parameter_name(const std::string& name, Index pass);

struct Problem {
  /// With `table_rows`, the input is ids into a table, and "x" is that table.
  Problem(const Architecture& architecture, std::vector<Index> sequence_lengths, Index table_rows = 0);

  Architecture shape;
  std::vector<Index> lengths;
  std::vector<Id> ids;
  Dropout dropout;
  Tensors inputs;     // "x" with its sequences end to end, the initial "h" and "c", and the parameters
  Tensors d_outputs;  // of "y" and the final "h" and "c"
};

/// `count` lengths from 0 to `longest`.
std::vector<Index> ragged_lengths(Index count, Index longest);

template <class T>
std::shared_ptr<const Pack<T>> pack_of(const Problem& problem, bool trainable = false);

enum class Run : std::uint8_t { kInfer, kInferStateOnly, kForward, kForwardAndBackward };

struct Outcome {
  Tensors outputs, gradients;  // named as Problem::d_outputs and Problem::inputs
};

/// Outputs and gradients start as NaN, so that whatever the engine fails to write shows.
/// `last_call` may interrupt the run's last call to the engine: backward, if there is one.
template <class T>
Outcome solve(const Problem& problem, Run run, Interrupt* last_call = nullptr);

/// The rounding error to allow in a tensor, relative to its largest value: activations are good to about 8 epsilon,
/// and the errors of a sum's terms add up as a random walk.
template <class T>
double tolerance(const Values& tensor, Index terms) {
  return 8 * kEpsilon<T> * std::sqrt(static_cast<double>(terms)) * largest_magnitude(tensor);
}

}  // namespace pyrnn::test
