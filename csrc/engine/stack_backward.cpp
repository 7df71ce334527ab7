// Runs the layers from the last to the first.
#include <stdexcept>
#include <utility>

#include "engine/stack_parts.hpp"

namespace pyrnn {
namespace {

/// Backward through one layer. Each share of the sequences sums its own gradients, and those are then added in order.
template <class T>
class LayerBackward {
 public:
  LayerBackward(const Tape<T>& tape, Index layer, const Gradients<T>& gradients)
      : tape_(tape),
        shape_(tape.pack->architecture),
        gradients_(gradients),
        first_pass_(layer * shape_.direction_count()),
        shares_(tape.schedule.share_count()),
        from_table_(layer == 0 && tape.table),
        shapes_(shape_.parameter_shapes(layer)),
        sums_(static_cast<std::size_t>(shape_.direction_count() * shares_)) {}

  void run(const Sequences<const T>& dy, State<const T> d_final, const Sequences<T>& dx) {
    const Index directions = shape_.direction_count(), inputs = shapes_[0].columns;
    const Owned<T> reverse_dx = directions == 2 && !dx.empty() ? Owned<T>(tape_.lengths, inputs) : Owned<T>();
    each_share(tape_.schedule, directions, [&](Index direction, Index share) {
      const Index pass = first_pass_ + direction, state_row = pass * std::ssize(tape_.lengths);
      Sums& sums = at(sums_, direction * shares_ + share) = make_sums(pass, share);
      const BackwardSweep<T> sweep{{*tape_.pack, pass, tape_.schedule},
                                   dy,
                                   d_final.from(state_row),
                                   sums.parameters,
                                   direction == 0 ? dx : reverse_dx.sequences,
                                   sums.projected.from(0),
                                   gradients_.initial.from(state_row),
                                   gradients_.deltas.empty() ? nullptr : &at(gradients_.deltas, pass)};
      bool started = false;
      for (const Track<T>& track : at(tape_.tracks, pass * shares_ + share))
        sweep.run(track, std::exchange(started, true));
      if (!started)
        each_array(sums.parameters, [&](T* array, std::size_t i) { std::fill_n(array, shapes_[i].size(), T{}); });
    });
    for (Index direction = 0; shares_ > 1 && direction < directions; ++direction) add_shares(direction);
    if (from_table_) unproject_table();
    if (!reverse_dx.grid) return;
    each_step(tape_.lengths, inputs, [&](Index sequence, Index position) {
      kernels<T>().add(at(dx, sequence)[position], at(reverse_dx.sequences, sequence)[position], inputs);
    });
  }

 private:
  struct Sums {
    Parameters<T> parameters{};
    std::vector<Buffer<T>> storage{};  // in the order of shapes_
    Grid<T> projected{};
  };

  /// Calls body(array, index into shapes_).
  static void each_array(const Parameters<T>& p, const auto& body) {
    for (std::size_t i = 0; T* array : p.all()) {
      if (array) body(array, i++);
    }
  }

  Sums make_sums(Index pass, Index share) const {
    Sums sums{at(gradients_.parameters, pass)};
    if (share > 0) {
      sums.parameters = shape_.template collect<T>(
          [&] { return sums.storage.emplace_back(shapes_[sums.storage.size()].size()).data(); });
    }
    if (from_table_) sums.projected = Grid<T>::zeros(tape_.table_rows, shapes_[0].rows);
    return sums;
  }

  void add_shares(Index direction) const {
    const Sums* sums = &at(sums_, direction * shares_);
    const Index parts =
        threads_for(kCopyWork * static_cast<double>(shares_ * (shapes_[0].size() + shape_.recurrent_weights())));
    parallel_for(parts, [&](Index part) {
      for (Index share = 1; share < shares_; ++share) {
        each_array(sums->parameters, [&](T* total, std::size_t i) {
          if (from_table_ && (total == sums->parameters.weight_ih || total == sums->parameters.bias_ih)) return;
          const Range range = part_of(shapes_[i].size(), part, parts, Grid<T>::kLine);
          kernels<T>().add(total + range.begin, sums[share].storage[i].data() + range.begin, range.size());
        });
        const Range rows = part_of(from_table_ ? tape_.table_rows : 0, part, parts);
        for (Index row = rows.begin; row < rows.end; ++row) {
          kernels<T>().add(sums->projected[row], sums[share].projected[row], shapes_[0].rows);
        }
      }
    });
  }

  /// In place. The table is small, so its product is found again rather than kept.
  void unnormalize_table(const PassWeights<T>& weights, Rows<T> gradient, const Affine<T>& d, Index threads) const {
    const Index rows = tape_.table_rows;
    const Grid<T> raw(rows, shapes_[0].rows), normalized(rows, shapes_[0].rows), moments(rows, Norm<T>::kMoments);
    weights.project(tape_.table.from(0), rows, normalized.from(0), threads, raw.from(0), moments.from(0));
    weights.input_norm.clear(d);
    weights.input_norm.backward(raw.from(0), moments.from(0), gradient, rows, gradient, d);
  }

  /// From the gradient of the projected table to those of the input weights and the table.
  void unproject_table() const {
    const Index rows = tape_.table_rows, directions = shape_.direction_count();
    const Buffer<const T*> table = row_pointers<T>({tape_.table.from(0), rows, shape_.inputs});
    const Grid<T> reverse(rows, directions == 2 && gradients_.table ? shape_.inputs : 0);
    each_direction(directions, table_threads(*tape_.pack, rows), [&](Index direction, Index threads) {
      const Sums& sums = at(sums_, direction * shares_);
      const Matrix<const T> d_projected{sums.projected.from(0), rows, shapes_[0].rows};
      const Affine<T> d = input_parameters(sums.parameters);
      if (shape_.layer_norm) unnormalize_table(tape_.pack->pass(direction), sums.projected.from(0), d, threads);
      weight_gradient(d_projected, table.data(), contiguous(d.weight, shapes_[0].rows, shape_.inputs), d.product_bias(),
                      false, threads, shape_.precision);
      if (!gradients_.table) return;
      const Rows<T> d_table = direction == 0 ? gradients_.table : reverse.from(0);
      tape_.pack->pass(direction).input.backward(d_projected, {d_table, rows, shape_.inputs}, threads);
    });
    for (Index row = 0; reverse && row < rows; ++row)
      kernels<T>().add(gradients_.table[row], reverse[row], shape_.inputs);
  }

  const Tape<T>& tape_;
  const Architecture& shape_;
  const Gradients<T>& gradients_;
  const Index first_pass_, shares_;
  const bool from_table_;
  const std::vector<ParameterShape> shapes_;
  std::vector<Sums> sums_;  // by direction, then by share
};

}  // namespace

template <class T>
void backward(const Tape<T>& tape, const Sequences<const T>& dy, State<const T> d_final,
              const Gradients<T>& gradients) {
  if (!tape.pack->trainable) throw std::invalid_argument("backward needs a tape made with trainable weights");
  const FlushDenormals flush;
  const Architecture& shape = tape.pack->architecture;
  pass_through_empty(shape, tape.lengths, d_final, gradients.initial);
  Owned<T> above;
  for (Index layer = shape.layers - 1; layer >= 0; --layer) {
    Owned<T> below = layer > 0 ? Owned<T>(tape.lengths, shape.output_width()) : Owned<T>();
    LayerBackward<T>(tape, layer, gradients)
        .run(layer + 1 == shape.layers ? dy : read_only(above.sequences), d_final,
             layer > 0 ? below.sequences : gradients.x);
    if (layer > 0) drop_between_layers(below.sequences, tape.lengths, shape.output_width(), tape.dropout, layer - 1);
    above = std::move(below);
  }
}

template void backward(const Tape<float>&, const Sequences<const float>&, State<const float>, const Gradients<float>&);
template void backward(const Tape<double>&, const Sequences<const double>&, State<const double>,
                       const Gradients<double>&);

}  // namespace pyrnn
