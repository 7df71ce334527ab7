// Connectionist temporal classification: the likelihood of a label sequence, summed over all its alignments.
#pragma once

#include <cmath>

#include "ops/losses.hpp"
#include "runtime/memory.hpp"

namespace pyrnn {

/// The forward-backward algorithm for one sample. Class 0 is the blank.
///
/// Scores are logarithms, since the states of one step can differ by more than any float's range. Each step is shifted
/// to a peak near 0, so a long sequence loses no precision. A row of states is laid out as `CtcStep` says.
template <class T>
class CtcTrellis {
 public:
  CtcTrellis(Matrix<T> logits, std::span<const Id> labels)
      : logits_(logits), labels_(labels.data()), count_(std::ssize(labels)), work_(Grid<T>::zeros(4, states_)) {
    for (Index i = 1; i < count_; ++i) repeats_[i] = labels_[i] == labels_[i - 1] ? 1 : 0;
    std::fill_n(emissions_, states_, kImpossible<T>);
    emitted_[2 * pairs_] = kImpossible<T>;  // no label is ever there, so all other work is on whole vectors
  }

  /// Returns the negative log-likelihood, and leaves the logits undefined.
  double loss() {
    double loss = -forward(Rows<T>{state_, 0});
    each_in({0, logits_.rows}, step_work(), [&](Index t) { loss += k_.softmax(logits_[t], logits_.columns, 1); });
    return finished(loss);
  }

  /// Also replaces the logits by `scale` times their gradient: the softmax, less each class's share of the paths.
  double loss_and_gradient(T scale) {
    const Grid<T> alphas(logits_.rows + 1, states_);
    double loss = -forward(alphas.from(0));
    T* const beta = state_;
    start(beta, count_, count_);
    each_in({0, logits_.rows}, step_work(), [&](Index steps_back) {
      const Index t = logits_.rows - 1 - steps_back;
      T *const shares = alphas[t], *const row = logits_[t];
      emit(t, beta);
      k_.add(shares, emitted_, 2 * pairs_);
      k_.ctc_step({.to = beta, .from = emitted_, .repeats = repeats_, .pairs = pairs_, .backward = true});
      k_.softmax(shares, 2 * pairs_, scale);
      loss += k_.softmax(row, logits_.columns, scale);
      row[0] -= k_.total(shares, pairs_);
      for (Index i = 0; i < count_; ++i) row[labels_[i]] -= shares[pairs_ + 1 + i];
    });
    return finished(loss);
  }

  /// In multiply-adds.
  static double step_work(Index labels, Index classes) { return 6 * softmax_work(labels) + softmax_work(classes); }

 private:
  double step_work() const { return step_work(count_, logits_.columns); }

  /// Row t gets the score of reaching each state at step t, before it emits. Returns that of all whole paths.
  double forward(Rows<T> alphas) {
    double shifts = 0;
    start(alphas[0], 0, 1);
    each_in({0, logits_.rows}, step_work(), [&](Index t) {
      emit(t, alphas[t]);
      shifts += k_.ctc_step({.to = alphas[t + 1], .from = emitted_, .repeats = repeats_, .pairs = pairs_});
    });
    return shifts + alphas[logits_.rows][count_];  // a whole path could go on into the last blank
  }

  /// Paths begin in one blank, or in one label, which is counted from 1.
  void start(T* row, Index blank, Index label) const {
    std::fill_n(row, states_, kImpossible<T>);
    row[blank] = row[pairs_ + label] = 0;
  }

  /// Adds step t's logit to each state. Every path takes one logit a step, so the softmax's divisor can come later.
  void emit(Index t, const T* scores) {
    const T* const row = logits_[t];
    std::fill_n(emissions_, count_ + 1, row[0]);
    for (Index i = 0; i < count_; ++i) emissions_[pairs_ + 1 + i] = row[labels_[i]];
    k_.combine(Operator::kAdd, emitted_, {scores, false}, {emissions_, false}, 2 * pairs_);
  }

  /// Rounding may put a sure path's loss just below zero. A NaN comes through.
  static double finished(double loss) { return loss > -kImpossible<T> / 2 ? HUGE_VAL : loss < 0 ? 0 : loss; }

  const Kernels<T>& k_ = kernels<T>();
  Matrix<T> logits_;
  const Id* labels_;
  Index count_, pairs_ = round_up(count_ + 1, k_.lanes), states_ = 2 * pairs_ + 1;
  Grid<T> work_;
  T *repeats_ = work_[0], *emissions_ = work_[1], *emitted_ = work_[2], *state_ = work_[3];
};

/// Writes each sample's negative log-likelihood, which is infinite if no path spells its labels. The logits become the
/// gradient of the losses times their `scales`; without scales they are left undefined, and no trellis is stored.
template <class T>
void ctc(Matrix<T> logits, std::span<const Range> steps, std::span<const Id> labels, std::span<const Range> targets,
         const T* scales, double* losses) {
  const Index samples = std::ssize(steps);
  if (!samples) return;
  const double step_work = CtcTrellis<T>::step_work(std::ssize(labels) / samples, logits.columns);
  each_row(samples, step_work * static_cast<double>(ceil_div(logits.rows, samples)), [&](Index i) {
    const auto sample = static_cast<std::size_t>(i);
    const Range target = targets[sample];
    CtcTrellis<T> trellis(logits.slice(steps[sample]), {labels.data() + target.begin, labels.data() + target.end});
    losses[i] = scales ? trellis.loss_and_gradient(scales[i]) : trellis.loss();
  });
}

}  // namespace pyrnn
