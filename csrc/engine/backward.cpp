// Backpropagation through time. Delta runs from the last step to the first. After each chunk of steps, while the
// gates' gradients are still in cache, they are turned into gradients of the weights and the input.
#include <utility>

#include "engine/step.hpp"
#include "engine/sweep.hpp"

namespace pyrnn {
namespace {

template <class T>
class BackwardLoop {
 public:
  BackwardLoop(const BackwardSweep<T>& sweep, const Track<T>& track, bool accumulate)
      : sweep_(sweep),
        shape_(sweep.pack.architecture),
        recipe_(sweep.pack.recipe),
        weights_(sweep.pack.pass(sweep.pass)),
        track_(track),
        band_(*track.band),
        backwards_(sweep.backwards()),
        accumulate_(accumulate),
        capacity_(chunk_rows(band_, gradient_depth(shape_.recurrent_weights()))),
        gradient_(capacity_, recipe_.gradient_width),
        d_raw_(capacity_, shape_.layer_norm ? recipe_.gradient_width : 0),
        dx_(capacity_, sweep.dx.empty() ? 0 : weights_.input.inputs()),
        recalled_(capacity_, recipe_.recalls_h && !track.mask ? shape_.hidden : 0),
        through_h_(Grid<T>::zeros(band_.size(), shape_.h_width())),
        through_middle_(band_.size(), track.middle ? shape_.hidden : 0),
        carry_h_(band_.size(), shape_.h_width()),
        carry_c_(band_.size(), shape_.c_width()),
        delta_h_(band_.size(), sweep.deltas ? shape_.h_width() : 0),
        delta_c_(band_.size(), sweep.deltas ? shape_.c_width() : 0),
        operands_(capacity_),
        pointers_(capacity_),
        dy_(band_.size()),
        step_(band_.steps()),
        row_(band_.rows) {
    gather_state(carry_h_, sweep.d_final.h, band_, shape_.h_width());
    gather_state(carry_c_, sweep.d_final.c, band_, shape_.c_width());
    if (!accumulate) clear_norm_gradients();
  }

  void run() {
    const bool polls_each_step = sweep_.polls_each_step();
    while (step_ > 0) {
      Interrupt::poll();
      // The chunk fills from its end, so that its rows are in the track's order.
      Index chunk_row = capacity_, pending = 0;
      for (; step_ > 0 && band_.live(step_ - 1, live_) <= chunk_row; pending = live_) {
        if (polls_each_step) Interrupt::poll();
        live_ = band_.live(--step_, live_);
        row_ -= live_;
        chunk_row -= live_;
        retreat(chunk_row, pending);
      }
      spread<T>(sweep_.schedule.team, live_, shape_.h_width(), true,
                [&](const Block& block) { pull_back(0, chunk_row, live_, block); });
      const Index rows = capacity_ - chunk_row;
      add_recurrent_gradients({d_products().from(chunk_row), rows, recipe_.gradient_width},
                              operands_.data() + chunk_row);
      add_input_gradients({gradient_.from(chunk_row), rows, weights_.input.outputs()});
      accumulate_ = true;
    }
    store_initial_gradient();
  }

 private:
  /// The gradients of the phases' products. Only a norm makes them differ from what the cell wrote.
  const Grid<T>& d_products() const { return d_raw_ ? d_raw_ : gradient_; }

  void clear_norm_gradients() const {
    weights_.input_norm.clear(input_parameters(sweep_.d_parameters));
    for (std::size_t i = 0; i < recipe_.phases.size(); ++i)
      weights_.norms[i].clear(recipe_.phases[i].parameters(sweep_.d_parameters));
  }

  /// Takes this step's gradient back through a phase's norm: to its product, or if it has none, to its operand.
  void unnormalize(std::size_t index, Index chunk_row) const {
    const Phase& phase = recipe_.phases[index];
    const bool multiplies = static_cast<bool>(weights_.phases[index]);
    weights_.norms[index].backward(
        multiplies ? track_.raw.from(row_, sweep_.pack.raw_column(index)) : track_.middle.from(row_),
        track_.moments.from(row_, static_cast<Index>(index) * Norm<T>::kMoments),
        gradient_.from(chunk_row, phase.gradient_column), live_,
        multiplies ? d_raw_.from(chunk_row, phase.gradient_column) : through_middle_.from(0),
        phase.parameters(sweep_.d_parameters));
  }

  /// The gradient of a phase's operand: that of its product, in the first `rows` rows at `chunk_row`, times its
  /// weights.
  void pull_back(std::size_t phase, Index chunk_row, Index rows, const Block& block) const {
    const Index first = block.rows.begin, count = least(rows, block.rows.end) - first;
    if (count <= 0 || !weights_.phases[phase]) return;
    weights_.phases[phase].backward(d_products().from(chunk_row + first, recipe_.phases[phase].gradient_column), count,
                                    (phase == 0 ? through_h_ : through_middle_).from(first),
                                    {block.columns.begin, padded<T>(block.columns.end)}, step_ % 2 == 1);
  }

  /// What this step's recurrent product multiplied: the block of states at `before`.
  Rows<const T> operand_rows(Index chunk_row, Index before) const {
    if (!recalled_ || step_ == 0) return (track_.mask ? track_.masked : track_.h).from(before);
    kernels<T>().recall_h({recalled_.from(chunk_row), live_, shape_.hidden}, track_.saved.from(before - band_.size()),
                          sweep_.pack.slot, track_.c.from(before));
    return recalled_.from(chunk_row);
  }

  /// Takes one step back. The first `pending` rows of the step after it have yet to be pulled back to h.
  void retreat(Index chunk_row, Index pending) {
    const Index after = band_.size() + row_, before = step_ == 0 ? 0 : after - band_.live(step_ - 1, live_);
    const Rows<T> h = recipe_.recalls_h ? Rows<T>{} : track_.h.from(0);
    const struct {
      Rows<const T> h_before, c_before, mask;
    } rows{h.from(before), track_.c.from(before), track_.mask.from(0)};
    const Rows<const T> operand = operand_rows(chunk_row, before);
    const Index y_column = sweep_.y_column();
    for (Index i = 0; i < live_; ++i) {
      operands_[chunk_row + i] = operand[i];
      if (!sweep_.dy.empty()) dy_[i] = row_at(sweep_.dy, band_, i, step_, backwards_) + y_column;
    }
    for (std::size_t index = recipe_.phases.size(); index-- > 0;) {
      const Phase& phase = recipe_.phases[index];
      const bool last = index + 1 == recipe_.phases.size();
      spread<T>(sweep_.schedule.team, live_, phase.units, true, [&](const Block& block) {
        if (last) pull_back(0, chunk_row + live_, pending, block);
        else pull_back(index + 1, chunk_row, live_, block);
        const Index first = block.rows.begin;
        kernels<T>().backward_step[static_cast<int>(phase.maths)](
            {step_shape(sweep_.pack, sweep_.pass, phase, block, rows), h.from(after + first),
             track_.c.from(after + first), track_.saved.from(row_ + first),
             (last ? through_h_ : through_middle_).from(first), last,
             last && !sweep_.dy.empty() ? dy_.data() + first : nullptr, carry_h_.from(first), carry_c_.from(first),
             gradient_.from(chunk_row + first, phase.role == Role::kProjection ? phase.gradient_column : 0),
             delta_h_.from(first), delta_c_.from(first)});
      });
      if (shape_.layer_norm) unnormalize(index, chunk_row);
    }
    for (Index i = 0; delta_h_ && i < live_; ++i) {
      kernels<T>().copy(row_at(sweep_.deltas->h, band_, i, step_, backwards_), delta_h_[i], shape_.h_width());
      if (delta_c_)
        kernels<T>().copy(row_at(sweep_.deltas->c, band_, i, step_, backwards_), delta_c_[i], shape_.c_width());
    }
  }

  /// The chunk's rows of one of the track's grids.
  const T* const* chunk_of(const Grid<T>& grid, Index rows) const {
    for (Index i = 0; i < rows; ++i) pointers_[i] = grid[row_ + i];
    return pointers_.data();
  }

  void add_recurrent_gradients(Matrix<const T> chunk, const T* const* h_before) const {
    const Parameters<T>& d = sweep_.d_parameters;
    for (bool first = true; const Phase& phase : recipe_.phases) {
      const Affine<T> own = phase.parameters(d);
      if (!own.weight) continue;
      weight_gradient<T>({chunk.from(0, phase.gradient_column), chunk.rows, phase.columns()},
                         std::exchange(first, false) ? h_before : chunk_of(track_.middle, chunk.rows),
                         contiguous(own.weight, phase.columns(), phase.operand), own.product_bias(), accumulate_,
                         sweep_.schedule.chunk_threads, shape_.precision);
    }
    if (!shape_.peephole) return;
    if (!accumulate_) std::fill_n(d.weight_peephole, 3 * shape_.hidden, T{});
    kernels<T>().add_rows(d.weight_peephole, {chunk.from(0, 4 * shape_.hidden), chunk.rows, 3 * shape_.hidden});
  }

  void add_input_gradients(Matrix<T> chunk) const {
    const Kernels<T>& k = kernels<T>();
    if (sweep_.d_projected) {
      return spread<T>(sweep_.schedule.team, 1, chunk.columns, true, [&](const Block& block) {
        const Index at = block.columns.begin;
        for (Index i = 0; i < chunk.rows; ++i) {
          k.add(sweep_.d_projected[track_.ids[row_ + i]] + at, chunk[i] + at, block.columns.size());
        }
      });
    }
    const Affine<T> d = input_parameters(sweep_.d_parameters);
    const Index inputs = weights_.input.inputs();
    if (weights_.input_norm)
      weights_.input_norm.backward(track_.raw_input.from(row_), track_.input_moments.from(row_), chunk, chunk.rows,
                                   chunk, d);
    weight_gradient<T>(chunk, chunk_of(track_.x, chunk.rows), contiguous(d.weight, chunk.columns, inputs),
                       d.product_bias(), accumulate_, sweep_.schedule.chunk_threads, shape_.precision);
    if (!dx_) return;
    weights_.input.backward(chunk, {dx_.from(0), chunk.rows, padded<T>(inputs)}, sweep_.schedule.chunk_threads);
    for (Index row = 0, step = step_, live = live_; row < chunk.rows; live = band_.live(++step, live)) {
      for (Index i = 0; i < live; ++i) k.copy(row_at(sweep_.dx, band_, i, step, backwards_), dx_[row++], inputs);
    }
  }

  void store_initial_gradient() const {
    const Index width = shape_.h_width();
    for (Index i = 0; sweep_.d_initial.h && i < band_.size(); ++i) {
      for (Index unit = 0; track_.mask && unit < width; ++unit) through_h_[i][unit] *= track_.mask[i][unit];
      kernels<T>().add(carry_h_[i], through_h_[i], width);
    }
    scatter_state<T>(sweep_.d_initial.h, carry_h_.from(0), band_, {0, band_.size()}, width);
    scatter_state<T>(sweep_.d_initial.c, carry_c_.from(0), band_, {0, band_.size()}, shape_.c_width());
  }

  const BackwardSweep<T>& sweep_;
  const Architecture& shape_;
  const Recipe& recipe_;
  const PassWeights<T>& weights_;
  const Track<T>& track_;
  const Band& band_;
  const bool backwards_;
  bool accumulate_;
  const Index capacity_;                      // of a chunk, in rows
  Grid<T> gradient_, d_raw_, dx_, recalled_;  // a chunk of rows
  Grid<T> through_h_, through_middle_;        // a row a member; zero until its sequence is live
  Grid<T> carry_h_, carry_c_, delta_h_, delta_c_;
  Buffer<const T*> operands_, pointers_, dy_;
  Index step_, row_, live_ = 0;
};

}  // namespace

template <class T>
void BackwardSweep<T>::run(const Track<T>& track, bool accumulate) const {
  BackwardLoop<T>(*this, track, accumulate).run();
}

template struct BackwardSweep<float>;
template struct BackwardSweep<double>;

}  // namespace pyrnn
