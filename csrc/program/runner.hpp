// The state of some sequences under a program, and the space to step them in.
#pragma once

#include <cmath>

#include "program/program.hpp"

namespace pyrnn {

/// On one thread, stepping allocates nothing and takes no lock. The program must outlive it. Callers flush denormals.
template <class T>
class Runner {
 public:
  /// Up to `group` of the sequences step at a time, each with up to `most_keys` keys.
  Runner(const Program<T>& program, Index sequences, Index group, Index threads = 1, Index most_keys = 0)
      : states(Grid<T>::zeros(sequences, program.state_width)),
        totals(Grid<double>::zeros(sequences, program.total_count)),
        program_(program),
        scratch_(Grid<T>::zeros(group, program.scratch_width)),
        weights_(most_keys),
        pointers_(group) {
    constexpr Index kMemberWork = 64'000;  // as for a team in engine/schedule.cpp
    for (const auto& pack : program.packs) {
      const Index useful = pack->architecture.recurrent_weights() * group / kMemberWork;
      steppers_.emplace_back(*pack, group, most(1, least(threads, useful)));
    }
    frame_ = {
        .threads = threads, .weights = weights_.data(), .steppers = steppers_.data(), .pointers = pointers_.data()};
  }

  /// One step of at most a group of sequences. `raw` and `keys` start with the first of them, as do the rows below.
  void step(Range sequences, Rows<const double> raw, const Matrix<const T>* keys = nullptr, bool with_head = true) {
    frame_.rows = sequences.size();
    frame_.raw = raw;
    frame_.spaces = {states.from(sequences.begin), scratch_.from(0), {const_cast<T*>(program_.constants.data()), 0}};
    frame_.totals = totals.from(sequences.begin);
    frame_.keys = keys;
    run(0, with_head ? program_.answer : program_.head);
    for (Index row = 0; row < frame_.rows; ++row) ++frame_.totals[row][0];
  }

  T* scores(Index row) const { return frame_[program_.scores][row]; }

  bool overflowed(Index row) const {
    const T total = kernels<T>().total(frame_[program_.logits][row], program_.logits.width);
    return !std::isfinite(total);
  }

  /// The latest step's probabilities, or its numbers in the caller's units.
  void answer(Rows<double> results) const {
    run(program_.answer, program_.instructions.size());
    const double *scales = program_.result_scales.data(), *offsets = program_.result_offsets.data();
    for (Index row = 0; row < frame_.rows; ++row) {
      const T* result = frame_[program_.result][row];
      for (Index i = 0; i < program_.result.width; ++i) results[row][i] = result[i] * scales[i] + offsets[i];
    }
  }

  void reset(Index sequence) const {
    std::fill_n(states[sequence], program_.state_width, T{});
    std::fill_n(totals[sequence], program_.total_count, 0.0);
  }

  void copy(Index to, Index from) const {
    std::copy_n(states[from], program_.state_width, states[to]);
    std::copy_n(totals[from], program_.total_count, totals[to]);
  }

  const Grid<T> states;
  const Grid<double> totals;

 private:
  void run(std::size_t first, std::size_t end) const {
    for (std::size_t i = first; i < end; ++i) program_.instructions[i](frame_);
  }

  const Program<T>& program_;
  Grid<T> scratch_;
  Buffer<T> weights_;
  Buffer<const T*> pointers_;
  std::vector<Stepper<T>> steppers_;
  Frame<T> frame_;
};

}  // namespace pyrnn
