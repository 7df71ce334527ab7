// A linear-chain CRF over ragged batches: its loss, marginals and best paths.
//
// A path scores the sum of its tags' logits and of its moves. For K tags, `moves` is (K + 1, K + 1), from a row's tag
// to a column's. Tag K is the boundary, which starts and ends each sequence, and an illegal move scores -infinity.
//
// Given the logits, the tags are a Markov chain. A pass from the end finds its probabilities,
//
//     P(j at t | i at t - 1) = softmax_j(moves[i][j] + scores[t][j]),
//     scores[t][i] = logits[t][i] + log sum_j exp(moves[i][j] + scores[t + 1][j]),
//
// and a pass from the start sends mass along them, which gives the marginals and every gradient. Each step of either
// pass is a vector-matrix product of odds, which are exponentials. The few sums that underflow are redone in logs.
#pragma once

#include <limits>
#include <optional>

#include "ops/rows.hpp"
#include "runtime/memory.hpp"

namespace pyrnn {
namespace crf {

template <class T>
inline constexpr T kNoPath = -std::numeric_limits<T>::infinity();

inline double step_work(Index tags) { return copy_work(tags * (tags + 16) + 256); }

template <class T>
void copy_column(Matrix<const T> table, Index column, T* to) {
  for (Index row = 0; row < table.rows; ++row) to[row] = table[row][column];
}

/// Sets `chances` to softmax(a + b), and returns log(sum(exp(a + b))). They are zeros if nothing is possible.
template <class T>
T softmax_of_sum(T* chances, const T* a, const T* b, Index n) {
  const T peak = kernels<T>().add_below_peak(chances, a, b, n);
  if (peak != std::numeric_limits<T>::lowest()) return peak + kernels<T>().softmax(chances, n, 1);
  std::fill_n(chances, n, T{});
  return kNoPath<T>;
}

/// The moves, and the odds of those between tags: exp(move - the peak of its row).
template <class T>
struct Chain {
  explicit Chain(Matrix<const T> table)
      : moves(table), tags(table.rows - 1), odds(tags, tags), odds_transposed(tags, tags), peaks(tags) {
    const auto zeros = Grid<T>::zeros(1, tags);
    for (Index from = 0; from < tags; ++from) {
      peaks[from] = kernels<T>().add_below_peak(odds[from], moves[from], zeros[0], tags);
      kernels<T>().apply(Function::kExp, odds[from], odds[from], tags);
    }
    for (Index to = 0; to < tags; ++to) copy_column(square(odds), to, odds_transposed[to]);
  }

  Matrix<const T> square(const Grid<T>& grid) const { return {grid.from(0), tags, tags}; }

  Matrix<const T> moves;
  Index tags;  // also the boundary's number
  Grid<T> odds, odds_transposed;
  Buffer<T> peaks;
};

/// The mass that has gone along each move. That between tags is `direct` + `by_odds` times the move's odds.
template <class T>
struct Traffic {
  explicit Traffic(Index tags) : direct(Grid<T>::zeros(tags + 1, tags + 1)), by_odds(Grid<T>::zeros(tags, tags)) {}

  Grid<T> direct, by_odds;
};

/// Both passes over a run of steps: `look_back`, then `advance` to each step in turn, then perhaps `finish`.
template <class T>
class Sweep {
 public:
  /// `traffic` may be null.
  Sweep(const Chain<T>& chain, Index most_steps, Traffic<T>* traffic)
      : chain_(chain),
        tags_(chain.tags),
        traffic_(traffic),
        scores_(most_steps, tags_),
        odds_(most_steps, tags_),
        sums_(most_steps, tags_),
        peaks_(most_steps),
        has_faint_(most_steps),
        mass_(tags_ + 1),
        next_(tags_ + 1),
        chances_(tags_),
        panels_(kBlock * round_up(tags_, k_.panel)) {}

  /// For paths through these steps, at least one, that then go to the tag `last`.
  void look_back(Matrix<const T> logits, Index last) {
    steps_ = logits.rows;
    last_ = last;
    T* later = next_.data();
    copy_column(chain_.moves, last, later);
    each_in({0, steps_}, step_work(tags_), [&](Index from_end) {
      const Index t = steps_ - 1 - from_end;
      peaks_[t] = k_.add_below_peak(scores_[t], logits[t], later, tags_);
      if (t == 0) return;
      k_.apply(Function::kExp, odds_[t], scores_[t], tags_);
      has_faint_[t] =
          k_.sum_moves(chain_.square(chain_.odds_transposed), odds_[t], chain_.peaks.data(), sums_[t], later);
      each_faint(t, [&](Index tag) { later[tag] = total_from(tag, t); });
    });
    std::fill_n(mass_.data(), tags_ + 1, T{});
  }

  /// Scores are kept near zero: a true one is higher by the `peaks` of its step and all later ones.
  T score(Index t, Index tag) const { return scores_[t][tag]; }
  double peaks(Range steps) const { return std::accumulate(&peaks_[steps.begin], &peaks_[steps.end], 0.0); }
  /// The log of the summed odds of all paths that enter step t from this tag, on the scale of that step's scores.
  T total_from(Index tag, Index t) { return softmax_of_sum(chances_.data(), chain_.moves[tag], scores_[t], tags_); }

  /// Adds mass to a tag of the latest step, or of the one before the first.
  void inject(Index tag, T amount) { mass_[tag] += amount; }

  /// Moves the mass on to step t, and returns it.
  const T* advance(Index t) {
    if (t == 0) {
      std::fill_n(next_.data(), tags_, T{});
      for (Index tag = 0; tag <= tags_; ++tag) send_exactly(tag, t);
    } else {
      faint_.clear();
      each_faint(t, [&](Index tag) { faint_.push_back(tag); });
      k_.spread_mass(chain_.square(chain_.odds), odds_[t], mass_.data(), sums_[t], next_.data());
      for (const Index tag : faint_) send_exactly(tag, t);
    }
    std::swap(mass_, next_);
    return mass_.data();
  }

  /// Completes the traffic.
  void finish() {
    for (Index tag = 0; tag < tags_; ++tag) traffic_->direct[tag][last_] += mass_[tag];
    const Rows<T> by_odds = traffic_->by_odds.from(0);
    in_pieces({1, steps_}, step_work(tags_), kBlock, [&](Range piece) {
      for (Index first = piece.begin; first < piece.end; first += kBlock) {
        const Index count = least(kBlock, piece.end - first);
        const T* rows[kBlock];
        for (Index i = 0; i < count; ++i) rows[i] = odds_[first + i];
        k_.pack(rows, count, {0, tags_}, panels_.data());
        const Rows<T> shares = sums_.from(first);
        k_.multiply({.m = tags_,
                     .n = tags_,
                     .k = count,
                     .a = shares.data,
                     .a_row = 1,
                     .a_depth = shares.stride,
                     .b = panels_.data(),
                     .seed = by_odds,
                     .c = by_odds});
      }
    });
  }

 private:
  static constexpr Index kBlock = 128;  // steps in one product, whose odds stay in cache

  void each_faint(Index t, const auto& body) const {
    for (Index tag = 0; has_faint_[t] && tag < tags_; ++tag) {
      if (sums_[t][tag] < kFaint<T>) body(tag);
    }
  }

  void send_exactly(Index from, Index t) {
    if (mass_[from] == 0) return;
    total_from(from, t);
    k_.combine(Operator::kMultiply, chances_.data(), {chances_.data(), false}, {&mass_[from], true}, tags_);
    k_.add(next_.data(), chances_.data(), tags_);
    if (traffic_) k_.add(traffic_->direct[from], chances_.data(), tags_);
  }

  const Kernels<T>& k_ = kernels<T>();
  const Chain<T>& chain_;
  Index tags_, steps_ = 0, last_ = 0;
  Traffic<T>* traffic_;
  Grid<T> scores_, odds_, sums_;  // `advance` replaces a step's sums by the mass that left each tag, over its sum
  Buffer<T> peaks_;
  Buffer<bool> has_faint_;
  Buffer<T> mass_, next_, chances_, panels_;
  std::vector<Index> faint_;
};

/// The loss of one sequence, as the sum over its labels of weight * -log P(label | the labels before it).
///
/// A term's gradient is the traffic of all paths from the label before, less that of those which reach this label.
/// Traffic is linear in the mass, so one pass carries that of all the terms.
template <class T>
class Likelihood {
 public:
  Likelihood(const Chain<T>& chain, Index most_steps, Traffic<T>& traffic)
      : chain_(chain), most_steps_(most_steps), traffic_(traffic), whole_(chain, most_steps, &traffic) {}

  double replace_by_gradient(Matrix<T> logits, const Id* labels, const T* weights, double scale) {
    const Index boundary = chain_.tags;
    whole_.look_back(logits, boundary);
    double loss = whole_.total_from(boundary, 0) == kNoPath<T> ? std::numeric_limits<double>::infinity() : 0;
    Index done = 0, before = boundary;  // the steps up to the label before, and that label
    T held = 0;                         // the mass that its term put in
    const auto advance_to = [&](Index end, T mass) {
      whole_.inject(before, mass - held);
      each_in({done, end}, step_work(boundary), [&](Index t) { k_.copy(logits[t], whole_.advance(t), boundary); });
    };
    each_in({0, logits.rows}, step_work(boundary), [&](Index t) {
      const Index label = labels[t];
      if (label < 0 || whole_.score(t, label) == kNoPath<T>) return;
      const Matrix<T> gap = logits.slice({done, t});
      const double reaching = score_across(before, gap, label);
      if (reaching == kNoPath<T>) return;
      const double weight = weights ? weights[t] : 1;
      loss += weight * (whole_.total_from(before, done) + whole_.peaks({done, t}) - reaching - whole_.score(t, label));
      const auto mass = static_cast<T>(weight * scale);
      advance_to(t + 1, mass);
      send_across(before, gap, label, -mass);
      logits[t][label] -= mass;
      done = t + 1;
      before = label;
      held = mass;
    });
    advance_to(logits.rows, 0);
    whole_.finish();
    return loss;
  }

 private:
  /// The log of the summed odds of all ways from one label to the next, over the unlabelled steps between them.
  double score_across(Index from, Matrix<const T> gap, Index to) {
    if (gap.rows == 0) return chain_.moves[from][to];
    if (!gap_) gap_.emplace(chain_, most_steps_, &traffic_);
    gap_->look_back(gap, to);
    return gap_->total_from(from, 0) + gap_->peaks({0, gap.rows});
  }

  /// Sends mass along the ways that were last scored, and adds it to the gap's gradient.
  void send_across(Index from, Matrix<T> d_gap, Index to, T mass) {
    if (d_gap.rows == 0 || !gap_) {
      traffic_.direct[from][to] += mass;
      return;
    }
    gap_->inject(from, mass);
    each_in({0, d_gap.rows}, step_work(chain_.tags), [&](Index t) { k_.add(d_gap[t], gap_->advance(t), chain_.tags); });
    gap_->finish();
  }

  const Kernels<T>& k_ = kernels<T>();
  const Chain<T>& chain_;
  Index most_steps_;
  Traffic<T>& traffic_;
  Sweep<T> whole_;
  std::optional<Sweep<T>> gap_;
};

/// A step of Viterbi's recursion, on the best score of a path to each tag and to the boundary. `to` is not `from`.
template <class T>
void extend_best(Matrix<const T> moves, const T* from, const T* logits, T* to) {
  const Index tags = moves.rows - 1;
  kernels<T>().best_moves({moves, moves.rows, tags}, from, to);
  kernels<T>().add_below_peak(to, to, logits, tags);
  to[tags] = kNoPath<T>;
}

/// The tag from which the best path comes to `next`: the first of equals, and -1 if there is none.
template <class T>
Id best_before(Matrix<const T> moves, const T* scores, Index next) {
  Id found = -1;
  T best = kNoPath<T>;
  for (Id tag = 0; next >= 0 && tag < moves.rows - 1; ++tag) {
    if (const T score = scores[tag] + moves[tag][next]; score > best) {
      best = score;
      found = tag;
    }
  }
  return found;
}

/// The sequences that are not empty, shared out so that each thread gets about as many steps.
class Shares {
 public:
  Shares(std::span<const Index> lengths, Index tags) : work_(step_work(tags)) {
    const Index steps = std::accumulate(lengths.begin(), lengths.end(), Index{0});
    const Index parts = most(1, least(std::ssize(lengths), threads_for(work_ * static_cast<double>(steps))));
    parts_.resize(static_cast<std::size_t>(parts));
    for (const Range rows : ranges_of(lengths)) {
      if (rows.size() == 0) continue;
      Part& part = parts_[static_cast<std::size_t>((rows.begin + rows.end) / 2 * parts / steps)];
      part.sequences.push_back(rows);
      part.longest = most(part.longest, rows.size());
    }
  }

  Index count() const { return std::ssize(parts_); }
  Index longest(Index part) const { return parts_[static_cast<std::size_t>(part)].longest; }

  void each_sequence(Index part, const auto& body) const {
    const std::vector<Range>& own = parts_[static_cast<std::size_t>(part)].sequences;
    each_in({0, std::ssize(own)}, work_ * static_cast<double>(longest(part)), [&](std::size_t i) { body(own[i]); });
  }

 private:
  struct Part {
    std::vector<Range> sequences;
    Index longest = 0;
  };
  double work_;
  std::vector<Part> parts_;
};

}  // namespace crf

/// Replaces the logits by `scale` times their gradient, sets `d_moves` likewise, and returns the weighted sum E.
///
/// A step is summed over if its label is negative, or if no legal path has it and the labels before it. With equal
/// weights E is the negative log-likelihood; `weights` has one value a step, or is null. A sequence with no legal path
/// makes E infinite.
template <class T>
double crf_loss(Matrix<const T> moves, Matrix<T> logits, std::span<const Index> lengths, const Id* labels,
                const T* weights, double scale, Rows<T> d_moves) {
  const crf::Chain<T> chain(moves);
  const crf::Shares shares(lengths, chain.tags);
  std::vector<crf::Traffic<T>> traffic;
  traffic.reserve(static_cast<std::size_t>(shares.count()));
  for (Index part = 0; part < shares.count(); ++part) traffic.emplace_back(chain.tags);
  std::vector<double> losses(traffic.size());
  parallel_for(shares.count(), [&](Index part) {
    const auto own = static_cast<std::size_t>(part);
    crf::Likelihood<T> likelihood(chain, shares.longest(part), traffic[own]);
    shares.each_sequence(part, [&](Range rows) {
      const T* own_weights = weights ? weights + rows.begin : nullptr;
      losses[own] += likelihood.replace_by_gradient(logits.slice(rows), labels + rows.begin, own_weights, scale);
    });
  });
  const Kernels<T>& k = kernels<T>();
  each_row(moves.rows, copy_work(moves.columns * shares.count()), [&](Index from) {
    std::fill_n(d_moves[from], moves.columns, T{});
    if (from < chain.tags) {
      for (const auto& part : traffic) k.add(d_moves[from], part.by_odds[from], chain.tags);
      k.combine(Operator::kMultiply, d_moves[from], {d_moves[from], false}, {chain.odds[from], false}, chain.tags);
    }
    for (const auto& part : traffic) k.add(d_moves[from], part.direct[from], moves.columns);
  });
  return std::accumulate(losses.begin(), losses.end(), 0.0);
}

/// Each tag's probability at each step. They are NaN for a sequence with no legal path.
template <class T>
void crf_marginals(Matrix<const T> moves, Matrix<const T> logits, std::span<const Index> lengths, Rows<T> marginals) {
  const crf::Chain<T> chain(moves);
  const crf::Shares shares(lengths, chain.tags);
  const Kernels<T>& k = kernels<T>();
  parallel_for(shares.count(), [&](Index part) {
    crf::Sweep<T> sweep(chain, shares.longest(part), nullptr);
    shares.each_sequence(part, [&](Range rows) {
      sweep.look_back(logits.slice(rows), chain.tags);
      sweep.inject(chain.tags, 1);
      each_in(rows, crf::step_work(chain.tags), [&](Index row) {
        const T* mass = sweep.advance(row - rows.begin);
        const T total = k.total(mass, chain.tags);  // 1, but for the rounding of all the steps so far
        k.combine(Operator::kDivide, marginals[row], {mass, false}, {&total, true}, chain.tags);
      });
    });
  });
}

/// Each sequence's best legal path, by Viterbi's algorithm; or -1 throughout, if it has none.
template <class T>
void crf_decode(Matrix<const T> moves, Matrix<const T> logits, std::span<const Index> lengths, Id* paths) {
  const Index tags = logits.columns;
  const crf::Shares shares(lengths, tags);
  parallel_for(shares.count(), [&](Index part) {
    const Grid<T> best(shares.longest(part) + 1, tags + 1);  // row t is for the first t steps
    std::fill_n(best[0], tags, crf::kNoPath<T>);
    best[0][tags] = 0;
    shares.each_sequence(part, [&](Range rows) {
      each_in({0, rows.size()}, crf::step_work(tags),
              [&](Index t) { crf::extend_best(moves, best[t], logits[rows.begin + t], best[t + 1]); });
      Index next = tags;
      for (Index t = rows.size(); t > 0; --t) next = paths[rows.begin + t - 1] = crf::best_before(moves, best[t], next);
    });
  });
}

/// For streams: takes in one more step of a sequence. `scratch` has room for 2 (K + 1) numbers.
///
/// `best` and `total` have K + 1: the maximum and the log-sum-exp of the scores of the paths to each tag, up to a
/// constant. At the start only the boundary is possible.
template <class T>
void crf_follow(Matrix<const T> moves, const T* logits, T* best, T* total, T* scratch) {
  const Index tags = moves.rows - 1;
  T *next = scratch, *into = scratch + tags + 1;
  crf::extend_best<T>(moves, best, logits, next);
  kernels<T>().copy(best, next, tags + 1);
  for (Index tag = 0; tag < tags; ++tag) {
    crf::copy_column(moves, tag, into);
    next[tag] = crf::softmax_of_sum<T>(into, into, total, tags + 1);
  }
  kernels<T>().add_below_peak(total, next, logits, tags);
  total[tags] = crf::kNoPath<T>;
}

}  // namespace pyrnn
