#include "engine/stream.hpp"

#include <stdexcept>

namespace pyrnn {
namespace {

/// Rows whose input products are computed together: enough to fill the tiles, and few enough to keep a stream small.
template <class T>
Index scratch_rows(const Pack<T>& pack) {
  constexpr Index kRows = 24;
  const Architecture& shape = pack.architecture;
  if (shape.directions != Directions::kForward) {
    throw std::invalid_argument(
        "cannot stream a reverse direction: its first output depends on the sequence's last step");
  }
  return shape.precision == Precision::kFull ? kRows
                                             : least(kRows, narrow_rows_at_once(most(shape.inputs, shape.hidden)));
}

}  // namespace

template <class T>
Stream<T>::Stream(std::shared_ptr<const Pack<T>> pack, Index batch)
    : pack_(std::move(pack)),
      batch_(batch),
      group_(least(batch, scratch_rows(*pack_))),
      chunk_(batch == 1 ? scratch_rows(*pack_) : 1),
      h_(Grid<T>::zeros(checked_product(2 * architecture().layers, batch), architecture().h_width())),
      c_(Grid<T>::zeros(architecture().layers * batch, architecture().c_width())),
      projected_(group_ * chunk_, pack_->recipe.gates * architecture().hidden),
      between_(group_ * chunk_, architecture().layers > 1 ? architecture().h_width() : 0),
      saved_(group_, pack_->recipe.saved_slots * pack_->slot),
      middle_(group_, pack_->recipe.phases.size() > 1 ? architecture().hidden : 0),
      inputs_(group_),
      outputs_(group_),
      stepper_(*pack_, group_, 1) {}

template <class T>
void Stream<T>::run_part(const T* x, Index steps, T* y, Index length) {
  const FlushDenormals flush;
  const Index layers = architecture().layers, inputs = architecture().inputs, width = architecture().h_width();
  // The scratch rows are a chunk of one sequence's steps, or else one step of a group of sequences.
  const Index apart = batch_ == 1 ? 1 : length;
  for (Index first = 0; first < steps; first += chunk_) {
    const Index count = least(chunk_, steps - first);
    for (Index row = 0; row < batch_; row += group_) {
      const Index at = row * length + first;
      Rows<const T> from{x + at * inputs, apart * inputs};
      for (Index layer = 0; layer < layers; ++layer) {
        const Rows<T> to = layer + 1 == layers ? Rows<T>{y + at * width, apart * width} : between_.from(0);
        run_layer(layer, {row, least(batch_, row + group_)}, from, count, to);
        from = to;
      }
    }
    turn_ ^= count & 1;
  }
}

template <class T>
void Stream<T>::run_layer(Index layer, Range rows, Rows<const T> x, Index steps, Rows<T> y) {
  pack_->pass(layer).project(x, steps * rows.size(), projected_.from(0), 1);
  const Rows<T> cell = c(layer).from(rows.begin);
  for (Index step = 0; step < steps; ++step) {
    for (Index i = 0; i < rows.size(); ++i) {
      inputs_[i] = projected_[step + i];
      outputs_[i] = y[step + i];
    }
    const Index turn = turn_ ^ (step & 1);
    stepper_.step(layer, {.count = rows.size(),
                          .input = inputs_.data(),
                          .h_before = h_.from((2 * layer + turn) * batch_ + rows.begin),
                          .c_before = cell,
                          .h = h_.from((2 * layer + 1 - turn) * batch_ + rows.begin),
                          .c = cell,
                          .saved = saved_.from(0),
                          .middle = middle_.from(0),
                          .y = outputs_.data()});
  }
}

template <class T>
void Stream<T>::reset(Index row) {
  for (Index layer = 0; layer < architecture().layers; ++layer) {
    std::fill_n(h(layer)[row], architecture().h_width(), T{});
    if (c_) std::fill_n(c(layer)[row], architecture().c_width(), T{});
  }
}

template class Stream<float>;
template class Stream<double>;

}  // namespace pyrnn
