// A sweep takes one band of sequences through one direction of one layer: forward in time, or back through it.
#pragma once

#include <cstdint>
#include <vector>

#include "common/keys.hpp"
#include "engine/pack.hpp"
#include "engine/schedule.hpp"
#include "runtime/interrupt.hpp"

namespace pyrnn {

/// Where each sequence's steps are. Empty means "absent".
template <class T>
using Sequences = std::vector<Rows<T>>;

/// Sequences that lie one after the other in `rows`.
template <class T>
Sequences<T> end_to_end(Rows<T> rows, std::span<const Index> lengths) {
  Sequences<T> sequences;
  sequences.reserve(lengths.size());
  for (Index first = 0; const Index length : lengths) {
    sequences.push_back(rows.from(first));
    first += length;
  }
  return sequences;
}

/// A row a sequence; for a stack, all of one pass and then the next. Absent rows read as zeros and are not written.
template <class T>
struct State {
  Rows<T> h{}, c{};

  State from(Index row) const { return {h.from(row), c.from(row)}; }
};

/// What a forward sweep leaves for the backward one. Rows are in step order: step 0's live members, then step 1's.
/// `h`, `c` and `masked` start with one more block, the initial state. If the recipe recalls h, only that
/// block of it is kept.
template <class T>
struct Track {
  const Band* band = nullptr;
  Grid<T> x, h, c, masked, middle, saved;
  Grid<T> mask;                      // a row a member
  Buffer<Id> ids;                    // in place of x, when the input is rows of a table
  Grid<T> raw, moments;              // under layer norm: the phases' products before it, and their moments
  Grid<T> raw_input, input_moments;  // and the same for U x
};

template <class T>
struct Sweep {
  const Pack<T>& pack;
  Index pass;
  const Schedule& schedule;

  bool backwards() const { return pack.architecture.runs_backwards(pass % pack.architecture.direction_count()); }
  /// The loops poll once a chunk, but with large weights a chunk of one sequence's steps can take seconds.
  bool polls_each_step() const { return pack.architecture.recurrent_weights() > Index{1} << 20; }
  /// Where this direction starts in a row of y.
  Index y_column() const { return pass % pack.architecture.direction_count() * pack.architecture.h_width(); }
};

template <class T>
struct ForwardSweep : Sweep<T> {
  const Sequences<const T>& x;
  const Sequences<const Id>& ids;  // with `projected`, in place of x
  Rows<const T> projected;         // U row + b_ih for each row of the table
  const Sequences<T>& y;
  State<const T> initial;
  State<T> final;
  double recurrent_dropout;
  std::uint64_t seed;

  /// Without `keep`, the track holds only the latest steps and cannot be swept back.
  Track<T> run(const Band& band, bool keep) const;
};

/// Something a step that a sweep can report: its h and c, or their deltas.
template <class T>
struct PerStep {
  Sequences<T> h{}, c{};
};

template <class T>
struct BackwardSweep : Sweep<T> {
  const Sequences<const T>& dy;
  State<const T> d_final;
  Parameters<T> d_parameters;
  const Sequences<T>& dx;
  Rows<T> d_projected;  // in place of dx and the input weights' gradients; always added to
  State<T> d_initial;
  const PerStep<T>* deltas;

  void run(const Track<T>& track, bool accumulate) const;
};

/// Fills the first rows of `to`, padding included, with the band's rows of `from`, or with zeros.
template <class T>
void gather_state(const Grid<T>& to, Rows<const T> from, const Band& band, Index width) {
  for (Index i = 0; i < band.size() && width > 0; ++i) {
    std::fill_n(to[i], padded<T>(width), T{});
    if (from) kernels<T>().copy(to[i], from[band[i].sequence], width);
  }
}

/// Copies the rows `members` of `from` to those members' rows of `to`, if it is wanted.
template <class T>
void scatter_state(Rows<T> to, Rows<const T> from, const Band& band, Range members, Index width) {
  for (Index i = members.begin; to && i < members.end; ++i) kernels<T>().copy(to[band[i].sequence], from[i], width);
}

/// The row of `sequences` that member i of the band is at in `step`.
template <class T>
T* row_at(const Sequences<T>& sequences, const Band& band, Index i, Index step, bool backwards) {
  return sequences[static_cast<std::size_t>(band[i].sequence)][band.position(i, step, backwards)];
}

}  // namespace pyrnn
