// The time loop.
#include <utility>

#include "engine/step.hpp"
#include "engine/sweep.hpp"

namespace pyrnn {
namespace {

constexpr Index kChunkRows = 128;  // the input weights are read once a chunk, and the chunk should stay in L2

template <class T>
class TimeLoop {
 public:
  TimeLoop(const ForwardSweep<T>& sweep, const Band& band, bool keep)
      : sweep_(sweep),
        shape_(sweep.pack.architecture),
        band_(band),
        input_weights_(sweep.pack.pass(sweep.pass).input),
        keep_(keep),
        keep_h_(keep && !sweep.pack.recipe.recalls_h),
        backwards_(sweep.backwards()),
        capacity_(chunk_rows(band, kChunkRows)),
        projected_(capacity_, sweep.projected ? 0 : input_weights_.outputs()),
        inputs_(capacity_),
        outputs_(band.size()),
        stepper_(sweep.pack, band.size(), sweep.schedule.team),
        live_(band.size()),
        after_(band.size()) {
    allocate_track();
    load_initial_state();
  }

  Track<T> run() && {
    const bool polls_each_step = sweep_.polls_each_step();
    while (step_ < band_.steps()) {
      Interrupt::poll();
      const Index end = project_inputs();
      for (Index chunk_row = 0; step_ < end; ++step_) {
        if (polls_each_step) Interrupt::poll();
        chunk_row += advance(chunk_row);
      }
    }
    return std::move(track_);
  }

 private:
  void allocate_track() {
    const Recipe& recipe = sweep_.pack.recipe;
    const Index rows = keep_ ? band_.rows : band_.size(), states = band_.size() + rows;
    const Index mask_width = sweep_.recurrent_dropout > 0 ? shape_.h_width() : 0;
    const bool keeps_raw = keep_ && shape_.layer_norm, keeps_raw_input = keeps_raw && !sweep_.projected;
    track_ = {.band = &band_,
              .x = {keep_ ? rows : capacity_, sweep_.projected ? 0 : input_weights_.inputs()},
              .h = {keep_h_ ? states : 3 * band_.size(), shape_.h_width()},
              .c = {states, shape_.c_width()},
              .masked = {states, mask_width},
              .middle = {rows, recipe.phases.size() > 1 ? shape_.hidden : 0},
              .saved = {rows, recipe.saved_slots * sweep_.pack.slot},
              .mask = Grid<T>::zeros(band_.size(), mask_width),
              .ids = keep_ && sweep_.projected ? Buffer<Id>(rows) : Buffer<Id>(),
              .raw = {rows, keeps_raw ? sweep_.pack.raw_column(recipe.phases.size()) : 0},
              .moments = {rows, keeps_raw ? std::ssize(recipe.phases) * Norm<T>::kMoments : 0},
              .raw_input = {rows, keeps_raw_input ? input_weights_.outputs() : 0},
              .input_moments = {rows, keeps_raw_input ? Norm<T>::kMoments : 0}};
  }

  void load_initial_state() {
    const Index width = shape_.h_width();
    gather_state(track_.h, sweep_.initial.h, band_, width);
    gather_state(track_.c, sweep_.initial.c, band_, shape_.c_width());
    for (Index i = 0; track_.mask && i < band_.size(); ++i) {  // one mask for all of a sequence's steps
      const std::uint64_t key = derive_key(sweep_.seed, band_[i].sequence);
      std::fill_n(track_.mask[i], width, T{1});
      kernels<T>().dropout(track_.mask[i], track_.mask[i], width, sweep_.recurrent_dropout, key);
      kernels<T>().dropout(track_.masked[i], track_.h[i], width, sweep_.recurrent_dropout, key);
    }
  }

  /// Finds U x + b_ih for as many steps as fit a chunk, since it does not depend on the state. Returns the step after.
  Index project_inputs() {
    const Kernels<T>& k = kernels<T>();
    const Rows<T> x = track_.x.from(keep_ ? row_ : 0);
    Index step = step_, rows = 0;
    for (Index live = live_; live > 0 && rows + live <= capacity_; live = band_.live(++step, live)) {
      for (Index i = 0; i < live; ++i, ++rows) {
        if (sweep_.projected) {
          const Id id = *row_at(sweep_.ids, band_, i, step, backwards_);
          if (keep_) track_.ids[row_ + rows] = id;
          inputs_[rows] = sweep_.projected[id];
        } else {
          k.copy(x[rows], row_at(sweep_.x, band_, i, step, backwards_), input_weights_.inputs());
          inputs_[rows] = projected_[rows];
        }
      }
    }
    if (x) {
      sweep_.pack.pass(sweep_.pass)
          .project(x, rows, projected_.from(0), sweep_.schedule.chunk_threads, track_.raw_input.from(row_),
                   track_.input_moments.from(row_));
    }
    return step;
  }

  /// Where an h that is not kept lies after some steps: two blocks alternate behind the initial one.
  Index passing_h(Index steps) const { return steps == 0 ? 0 : (2 - steps % 2) * band_.size(); }

  /// Takes one step, and returns how many sequences took part.
  Index advance(Index chunk_row) {
    const Index live = live_, row = keep_ ? row_ : 0, y_column = sweep_.y_column();
    for (Index i = 0; i < live && !sweep_.y.empty(); ++i)
      outputs_[i] = row_at(sweep_.y, band_, i, step_, backwards_) + y_column;
    const Rows<T> h = track_.h.from(keep_h_ ? after_ : passing_h(step_ + 1));
    stepper_.step(sweep_.pass, {.count = live,
                                .input = inputs_.data() + chunk_row,
                                .h_before = track_.h.from(keep_h_ ? before_ : passing_h(step_)),
                                .c_before = track_.c.from(before_),
                                .mask = track_.mask.from(0),
                                .masked_before = track_.masked.from(before_),
                                .h = h,
                                .c = track_.c.from(after_),
                                .masked = track_.masked.from(after_),
                                .saved = track_.saved.from(row),
                                .middle = track_.middle.from(row),
                                .y = sweep_.y.empty() ? nullptr : outputs_.data(),
                                .raw = track_.raw.from(row),
                                .moments = track_.moments.from(row)});
    live_ = band_.live(step_ + 1, live);
    scatter_state<T>(sweep_.final.h, h, band_, {live_, live}, shape_.h_width());
    scatter_state<T>(sweep_.final.c, track_.c.from(after_), band_, {live_, live}, shape_.c_width());
    row_ += live;
    before_ = std::exchange(after_, keep_ ? after_ + live : before_);
    return live;
  }

  const ForwardSweep<T>& sweep_;
  const Architecture& shape_;
  const Band& band_;
  const Linear<T>& input_weights_;
  const bool keep_, keep_h_, backwards_;
  const Index capacity_;  // of a chunk, in rows
  Track<T> track_;
  Grid<T> projected_;        // the chunk's U x + b_ih
  Buffer<const T*> inputs_;  // where each of the chunk's rows finds that
  Buffer<T*> outputs_;       // the step's rows of y
  Stepper<T> stepper_;
  Index step_ = 0, row_ = 0, live_;
  Index before_ = 0, after_;  // the blocks of states that the step reads and writes; without a tape, two alternate
};

}  // namespace

template <class T>
Track<T> ForwardSweep<T>::run(const Band& band, bool keep) const {
  return TimeLoop<T>(*this, band, keep).run();
}

template struct ForwardSweep<float>;
template struct ForwardSweep<double>;

}  // namespace pyrnn
