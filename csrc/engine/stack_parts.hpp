// What the stack's forward and backward passes share.
#pragma once

#include <numeric>

#include "engine/stack.hpp"

namespace pyrnn {

template <class Container>
auto& at(Container& container, Index index) {
  return container[static_cast<std::size_t>(index)];
}

inline Index total_of(const std::vector<Index>& lengths) { return std::reduce(lengths.begin(), lengths.end()); }

template <class T>
Sequences<const T> read_only(const Sequences<T>& sequences) {
  return {sequences.begin(), sequences.end()};
}

/// Sequences that the engine owns, such as those between two layers.
template <class T>
struct Owned {
  Owned() = default;
  Owned(const std::vector<Index>& lengths, Index width)
      : grid(total_of(lengths), width), sequences(end_to_end(grid.from(0), lengths)) {}

  Grid<T> grid;
  Sequences<T> sequences;
};

/// Calls body(direction, share) for all of a layer's work.
template <class Body>
void each_share(const Schedule& schedule, Index directions, const Body& body) {
  const Index shares = schedule.share_count();
  const auto task = [&](Index i) { body(i / shares, i % shares); };
  if (schedule.threads > 1 && schedule.team == 1) return parallel_for(directions * shares, task);
  for (Index i = 0; i < directions * shares; ++i) task(i);
}

/// Calls body(sequence, position) for every step of a batch.
template <class Body>
void each_step(const std::vector<Index>& lengths, Index width, const Body& body) {
  parallel_ranges(std::ssize(lengths), kCopyWork * static_cast<double>(total_of(lengths) * width), 1, [&](Range part) {
    for (Index sequence = part.begin; sequence < part.end; ++sequence) {
      for (Index position = 0; position < at(lengths, sequence); ++position) body(sequence, position);
    }
  });
}

/// The same mask serves the output of `layer` and its gradient.
template <class T>
void drop_between_layers(const Sequences<T>& values, const std::vector<Index>& lengths, Index width,
                         const Dropout& dropout, Index layer) {
  if (dropout.between_layers == 0) return;
  const std::uint64_t seed = derive_key(~dropout.seed, layer);
  each_step(lengths, width, [&](Index sequence, Index position) {
    T* row = at(values, sequence)[position];
    kernels<T>().dropout(row, row, width, dropout.between_layers, derive_key(derive_key(seed, sequence), position));
  });
}

/// An empty sequence passes its state, or the state's gradient, straight through.
template <class T>
void pass_through_empty(const Architecture& shape, const std::vector<Index>& lengths, State<const T> from,
                        State<T> to) {
  const auto copy = [](Rows<const T> source, Rows<T> target, Index row, Index width) {
    if (target && source) std::copy_n(source[row], width, target[row]);
    else if (target) std::fill_n(target[row], width, T{});
  };
  for (Index sequence = 0; sequence < std::ssize(lengths); ++sequence) {
    for (Index pass = 0; at(lengths, sequence) == 0 && pass < shape.pass_count(); ++pass) {
      copy(from.h, to.h, pass * std::ssize(lengths) + sequence, shape.h_width());
      copy(from.c, to.c, pass * std::ssize(lengths) + sequence, shape.c_width());
    }
  }
}

template <class T>
Index table_threads(const Pack<T>& pack, Index rows) {
  const Architecture& shape = pack.architecture;
  return threads_for(static_cast<double>(shape.direction_count() * pack.recipe.gates * shape.hidden) *
                     static_cast<double>(shape.inputs * rows));
}

}  // namespace pyrnn
