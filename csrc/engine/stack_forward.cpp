// Runs the layers from the first to the last.
#include <array>

#include "engine/stack_parts.hpp"

namespace pyrnn {
namespace {

/// U row + b_ih for each row of the table, in each direction of the first layer.
template <class T>
std::array<Grid<T>, 2> project_table(const Pack<T>& pack, Matrix<const T> table) {
  std::array<Grid<T>, 2> projected;
  if (!table) return projected;
  each_direction(pack.architecture.direction_count(), table_threads(pack, table.rows),
                 [&](Index direction, Index threads) {
                   at(projected, direction) = Grid<T>(table.rows, pack.pass(direction).input.outputs());
                   pack.pass(direction).project(table, table.rows, at(projected, direction).from(0), threads);
                 });
  return projected;
}

/// Keeps a track of every sweep if `tracks` is given.
template <class T>
void run_layers(const Pack<T>& pack, const Batch<T>& batch, const Results<T>& results, const Dropout& dropout,
                const Schedule& schedule, std::vector<std::vector<Track<T>>>* tracks) {
  const FlushDenormals flush;
  const Architecture& shape = pack.architecture;
  const Index directions = shape.direction_count(), sequences = std::ssize(batch.lengths);
  const std::array<Grid<T>, 2> projected = project_table(pack, batch.table);
  pass_through_empty(shape, batch.lengths, batch.initial, results.final);

  // A sweep reads a step before it writes it, so one direction can work in place, in the caller's y. Two directions
  // need two buffers that alternate, ending with y.
  std::array<Owned<T>, 2> spare;
  const auto output_of = [&](Index layer) -> const Sequences<T>& {
    const Index remaining = shape.layers - 1 - layer, turn = remaining % directions;
    if (remaining == 0 || (turn == 0 && !results.y.empty())) return results.y;
    if (!at(spare, turn).grid) at(spare, turn) = Owned<T>(batch.lengths, shape.output_width());
    return at(spare, turn).sequences;
  };

  Sequences<const T> below;
  for (Index layer = 0; layer < shape.layers; ++layer) {
    const Sequences<T>& y = output_of(layer);
    each_share(schedule, directions, [&](Index direction, Index share) {
      const Index pass = layer * directions + direction;
      const ForwardSweep<T> sweep{{pack, pass, schedule},
                                  layer == 0 ? batch.x : below,
                                  batch.ids,
                                  layer == 0 ? at(projected, direction).from(0) : Rows<T>{},
                                  y,
                                  batch.initial.from(pass * sequences),
                                  results.final.from(pass * sequences),
                                  dropout.recurrent,
                                  derive_key(dropout.seed, pass)};
      for (const Band& band : at(schedule.shares, share)) {
        Track<T> track = sweep.run(band, tracks != nullptr);
        if (tracks) at(*tracks, pass * schedule.share_count() + share).push_back(std::move(track));
      }
    });
    if (layer + 1 == shape.layers) break;
    drop_between_layers(y, batch.lengths, shape.output_width(), dropout, layer);
    below = read_only(y);
  }
}

}  // namespace

template <class T>
void infer(const Pack<T>& pack, const Batch<T>& batch, const Results<T>& results) {
  run_layers<T>(pack, batch, results, {}, make_schedule(pack.architecture, batch.lengths, kBytes<T>, false), nullptr);
}

template <class T>
Tape<T> forward(std::shared_ptr<const Pack<T>> pack, const Batch<T>& batch, const Results<T>& results,
                const Dropout& dropout) {
  const Architecture& shape = pack->architecture;
  Tape<T> tape{
      std::move(pack), batch.lengths, dropout, make_schedule(shape, batch.lengths, kBytes<T>, true), {}, 0, {}};
  if (batch.table) {
    tape.table = Grid<T>(batch.table.rows, shape.inputs);
    tape.table_rows = batch.table.rows;
    for (Index row = 0; row < batch.table.rows; ++row)
      kernels<T>().copy(tape.table[row], batch.table[row], shape.inputs);
  }
  tape.tracks.resize(static_cast<std::size_t>(shape.pass_count() * tape.schedule.share_count()));
  run_layers(*tape.pack, batch, results, dropout, tape.schedule, &tape.tracks);
  return tape;
}

template <class T>
void read_trace(const Tape<T>& tape, Index pass, const Trace<T>& trace) {
  const Pack<T>& pack = *tape.pack;
  const Architecture& shape = pack.architecture;
  const FlushDenormals flush;
  constexpr Index kStepsBetweenPolls = 128;
  const Grid<T> recalled(1, pack.recipe.recalls_h ? shape.hidden : 0);
  const bool backwards = shape.runs_backwards(pass % shape.direction_count());
  for (Index share = 0; share < tape.schedule.share_count(); ++share) {
    for (const Track<T>& track : at(tape.tracks, pass * tape.schedule.share_count() + share)) {
      const Band& band = *track.band;
      for (Index step = 0, row = 0, live = band.size(); live > 0; live = band.live(++step, live)) {
        if (step % kStepsBetweenPolls == 0) Interrupt::poll();
        for (Index i = 0; i < live; ++i, ++row) {
          const auto place = [&](const Sequences<T>& to) { return row_at(to, band, i, step, backwards); };
          const Index after = band.size() + row;
          if (recalled)
            kernels<T>().recall_h({recalled.from(0), 1, shape.hidden}, track.saved.from(row), pack.slot,
                                  track.c.from(after));
          std::copy_n(recalled ? recalled[0] : track.h[after], shape.h_width(), place(trace.h));
          if (track.c) std::copy_n(track.c[after], shape.hidden, place(trace.c));
          for (Index gate = 0; track.saved && gate < pack.recipe.gates; ++gate) {
            std::copy_n(track.saved[row] + gate * pack.slot, shape.hidden, place(trace.gates) + gate * shape.hidden);
          }
        }
      }
    }
  }
}

// NOLINTBEGIN(bugprone-macro-parentheses): T is a type
#define PYRNN_INSTANTIATE(T)                                                                                    \
  template void infer(const Pack<T>&, const Batch<T>&, const Results<T>&);                                      \
  template Tape<T> forward(std::shared_ptr<const Pack<T>>, const Batch<T>&, const Results<T>&, const Dropout&); \
  template void read_trace(const Tape<T>&, Index, const Trace<T>&);
// NOLINTEND(bugprone-macro-parentheses)
PYRNN_INSTANTIATE(float)
PYRNN_INSTANTIATE(double)

}  // namespace pyrnn
