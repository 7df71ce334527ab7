// The CRF against its recursions in plain logarithms, for every number of tags that fills the vectors differently.
#include "ops/crf.hpp"
#include "tables.hpp"

namespace pyrnn::test {
namespace {

double log_add(double a, double b) {
  return a == -HUGE_VAL ? b : std::max(a, b) + std::log1p(std::exp(-std::abs(a - b)));
}
double larger(double a, double b) { return std::max(a, b); }

/// One sequence.
template <class T>
struct Problem {
  Problem(Index tag_count, Index step_count, double spread, Random& random)
      : tags(tag_count),
        steps(step_count),
        moves(random.values<T>((tags + 1) * (tags + 1), spread)),
        logits(random.values<T>(steps * tags, spread)) {
    for (Index to = 2; to < tags; to += 2) moves[to] = crf::kNoPath<T>;  // from tag 0
  }

  Matrix<const T> table() const { return contiguous(moves.data(), tags + 1, tags + 1); }
  Matrix<const T> rows() const { return contiguous(logits.data(), steps, tags); }

  /// Joins the scores of all paths that have these labels.
  double over_paths(const std::vector<Id>& labels, double (*join)(double, double)) const {
    Values scores(tags + 1, -HUGE_VAL);
    scores[tags] = 0;
    for (Index t = 0; t <= steps; ++t) {
      Values next(tags + 1, -HUGE_VAL);
      for (Index to = 0; to <= tags; ++to) {
        const bool is_open = t == steps ? to == tags : to < tags && (labels[t] < 0 || labels[t] == to);
        for (Index from = 0; is_open && from <= tags; ++from) {
          next[to] = join(next[to], scores[from] + table()[from][to] + (t < steps ? rows()[t][to] : 0));
        }
      }
      scores = next;
    }
    return scores[tags];
  }

  double loss(const std::vector<Id>& labels) const {
    return over_paths(std::vector<Id>(steps, -1), log_add) - over_paths(labels, log_add);
  }

  Index tags, steps;
  std::vector<T> moves, logits;
};

TEST_CASE_TEMPLATE("the CRF's loss, marginals, best path and stream", T, float, double) {
  on_each_set([] {
    Random random;
    for (Index tags = 1; tags <= kLongestRow; ++tags) {
      for (const double spread : {2.0, 900.0}) {  // with the second, most sums are faint
        INFO(tags, " tags, scores up to ", spread);
        const Index steps = 4, lengths[] = {0, steps, 0};
        const Problem<T> problem(tags, steps, spread, random);
        const double rounding = 64 * spread * kEpsilon<T>;

        std::vector<Id> path(steps), labels(steps, -1);
        crf_decode(problem.table(), problem.rows(), lengths, path.data());
        CHECK_EQ(problem.over_paths(path, larger), problem.over_paths(labels, larger));

        std::vector<T> marginals(steps * tags), state(4 * (tags + 1), crf::kNoPath<T>);
        crf_marginals<T>(problem.table(), problem.rows(), lengths, {marginals.data(), tags});
        labels[2] = path[2];
        CHECK_LE(std::abs(marginals[2 * tags + path[2]] - std::exp(-problem.loss(labels))), rounding);

        T* total = state.data() + tags + 1;
        state[tags] = total[tags] = 0;
        for (Index step = 0; step < steps; ++step)
          crf_follow<T>(problem.table(), problem.rows()[step], state.data(), total, total + tags + 1);
        CHECK_EQ(crf::best_before<T>(problem.table(), state.data(), tags), path.back());

        labels[3] = static_cast<Id>(tags > 1);
        std::vector<T> gradient = problem.logits, d_moves(problem.moves.size());
        const double loss = crf_loss<T>(problem.table(), contiguous(gradient.data(), steps, tags), lengths,
                                        labels.data(), nullptr, 1, {d_moves.data(), tags + 1});
        CHECK_LE(std::abs(loss - problem.loss(labels)), rounding);
      }
    }
  });
}

TEST_CASE("the CRF's gradients are those of its loss, over more steps than one product takes") {
  on_each_set([] {
    Random random;
    for (const Index tags : {1, 7, 19}) {
      const Problem<double> problem(tags, 140, 2, random);
      std::vector<Id> labels(problem.steps, -1);
      for (Index t = 0; tags > 1 && t < problem.steps; t += 1 + random.below(3)) labels[t] = 1 + random.below(tags - 1);
      Values d_logits = problem.logits, d_moves(problem.moves.size());
      crf_loss<double>(problem.table(), contiguous(d_logits.data(), problem.steps, tags), {&problem.steps, 1},
                       labels.data(), nullptr, 1, {d_moves.data(), tags + 1});

      const Problem<double> direction(tags, problem.steps, 1, random);
      const auto loss_at = [&](double distance) {
        Problem<double> moved = problem;
        for (std::size_t i = 0; i < d_logits.size(); ++i) moved.logits[i] += distance * direction.logits[i];
        for (std::size_t i = 0; i < d_moves.size(); ++i)
          moved.moves[i] += distance * std::max(direction.moves[i], -1.0);
        return moved.loss(labels);
      };
      double slope = dot(d_logits.data(), direction.logits.data(), std::ssize(d_logits));
      for (std::size_t i = 0; i < d_moves.size(); ++i) slope += d_moves[i] * std::max(direction.moves[i], -1.0);
      CHECK_LE(std::abs((loss_at(1e-5) - loss_at(-1e-5)) / 2e-5 - slope), 1e-6);
    }
  });
}

TEST_CASE("the CRF's threads share out the sequences") {
  Random random;
  const Problem<double> problem(19, 3000, 2, random);
  const Index lengths[] = {700, 0, 1, 1299, 1000};
  const std::vector<Id> labels(problem.steps, 1);
  const auto gradients_on = [&](Index count) {
    const Threads threads(count);
    Values d_logits = problem.logits, d_moves(problem.moves.size());
    crf_loss<double>(problem.table(), contiguous(d_logits.data(), problem.steps, problem.tags), lengths, labels.data(),
                     nullptr, 1, {d_moves.data(), problem.tags + 1});
    return std::pair(d_logits, d_moves);
  };
  const auto alone = gradients_on(1), shared = gradients_on(4);
  CHECK(same_bits(alone.first, shared.first));
  CHECK_LE(largest_difference(alone.second, shared.second), 1e-9);
}

}  // namespace
}  // namespace pyrnn::test
