// One step forward in time, for any cell: each phase is a product and then the cell's maths.
#pragma once

#include <vector>

#include "engine/pack.hpp"

namespace pyrnn {

/// The rows that a step reads and writes. All are padded; see cells/step.hpp.
template <class T>
struct StepRows {
  Index count = 0;
  const T* const* input = nullptr;
  Rows<const T> h_before{}, c_before{};
  Rows<const T> mask{}, masked_before{};  // under recurrent dropout
  Rows<T> h{}, c{}, masked{}, saved{};
  Rows<T> middle{};  // the first phase's output, if there are two
  T* const* y = nullptr;
  Rows<T> raw{}, moments{};  // under layer norm, if backward will need them: each phase's product and its moments
};

/// The part of a step's arguments that forward and backward share.
template <class T>
StepShape<T> step_shape(const Pack<T>& pack, Index pass, const Phase& phase, const Block& block, const auto& rows) {
  const Index first = block.rows.begin;
  return {.rows = block.rows.size(),
          .units = block.columns,
          .width = phase.units,
          .slot = pack.slot,
          .h_before = rows.h_before.from(first),
          .c_before = rows.c_before.from(first),
          .mask = rows.mask.from(first),
          .peephole = pack.pass(pass).peephole[0],
          .activation = pack.architecture.activation,
          .gate_slope = static_cast<T>(pack.architecture.gate_slope)};
}

/// Holds the scratch space for steps of up to `rows` rows. Stepping allocates nothing.
template <class T>
class Stepper {
 public:
  Stepper(const Pack<T>& pack, Index rows, Index team);

  void step(Index pass, const StepRows<T>& rows);

 private:
  /// One phase of one step.
  struct Task {
    Index pass;
    std::size_t index;
    const StepRows<T>& rows;
    Rows<const T> operand;
  };

  void run_in_blocks(const Task& task) const;
  void run_normalized(const Task& task) const;
  void apply_maths(const Task& task, const Block& block, Rows<const T> product) const;

  const Pack<T>* pack_;
  std::vector<Grid<T>> products_;  // one a member of the team
  bool reversed_ = false;
};

}  // namespace pyrnn
