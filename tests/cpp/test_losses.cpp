// Softmax and the losses against their definitions.
#include "ops/losses.hpp"
#include "support.hpp"

namespace pyrnn::test {
namespace {

using Values = std::vector<double>;

template <class T>
Values plain_log_softmax(const std::vector<T>& logits) {
  const double peak = std::ranges::max(logits);
  double total = 0;
  for (const double logit : logits) total += std::exp(logit - peak);
  Values result;
  for (const double logit : logits) result.push_back(logit - peak - std::log(total));
  return result;
}

TEST_CASE_TEMPLATE("softmax and its loss, with logits far from zero too", T, float, double) {
  on_each_set([] {
    Random random;
    for (Index n = 1; n <= kLongestRow; ++n) {
      for (const T shift : {T{0}, T{-1e4}, T{1e4}}) {
        INFO(n, " logits near ", shift);
        std::vector<T> logits = random.values<T>(n, 5);
        for (T& logit : logits) logit += shift;
        const Values expected = plain_log_softmax(logits);
        const double rounding = static_cast<double>(n + 16) * kEpsilon<T>;

        std::vector<T> logs = logits;
        log_softmax(contiguous(logs.data(), 1, n));
        CHECK_LE(largest_difference(logs, expected), rounding * (1 + largest_magnitude(expected)));

        const auto target = static_cast<Id>(random.below(n));
        const T weight = 2;
        const double size = largest_magnitude(logits), scale = 0.25;
        Values gradient(n);
        for (Index i = 0; i < n; ++i) gradient[i] = weight * scale * (std::exp(expected[i]) - (i == target));
        const double loss = softmax_cross_entropy(contiguous(logits.data(), 1, n), &target, &weight, scale);
        CHECK_LE(std::abs(loss / weight + expected[target]), rounding + 2 * kEpsilon<T> * size);
        CHECK_LE(largest_difference(logits, gradient), rounding);
      }
    }
  });
}

TEST_CASE("softmax skips a negative target, and does not hide a NaN") {
  on_each_set([] {
    for (Index lane = 0; lane < kLongestRow; ++lane) {
      for (const Id target : {-1, 0}) {
        auto logits = Random().values<float>(kLongestRow);
        logits[lane] = kNan<float>;
        const double loss =
            softmax_cross_entropy<float>(contiguous(logits.data(), 1, kLongestRow), &target, nullptr, 1);
        if (target < 0) CHECK_UNARY(loss == 0 && largest_magnitude(logits) == 0);
        else CHECK_UNARY(std::isnan(loss));
      }
    }
  });
}

struct Term {
  double loss, slope;
};

Term plain_term(Loss kind, double output, double target, double quantile) {
  const double error = output - target;
  if (std::isnan(target)) return {0, 0};
  if (kind == Loss::kSquared) return {error * error, 2 * error};
  if (kind == Loss::kAbsolute) return {std::abs(error), std::copysign(1, error)};
  if (kind == Loss::kQuantile) {
    return error > 0 ? Term{(1 - quantile) * error, 1 - quantile} : Term{-quantile * error, -quantile};
  }
  const auto softplus = [](double z) { return std::max(z, 0.0) + std::log1p(std::exp(-std::abs(z))); };
  return {target * softplus(-output) + (1 - target) * softplus(output), 1 / (1 + std::exp(-output)) - target};
}

template <class T>
void check_pointwise(Loss kind, Index n, double size, Random& random) {
  INFO("loss ", int(kind), " of ", n, " outputs up to ", size);
  std::vector<T> outputs = random.values<T>(n, size), targets = random.values<T>(n), quantiles = random.values<T>(n);
  if (n > 1) targets[random.below(n)] = kNan<T>;
  const T weight = 2;
  double expected = 0, magnitude = 0;
  Values gradient(n);
  for (Index i = 0; i < n; ++i) {
    targets[i] = std::abs(targets[i]);
    quantiles[i] = std::abs(quantiles[i]);
    const Term term = plain_term(kind, outputs[i], targets[i], quantiles[i]);
    expected += weight * term.loss;
    magnitude += weight * (term.loss + std::abs(outputs[i]));
    gradient[i] = weight * 0.25 * term.slope;
  }
  const double loss =
      pointwise_loss<T>(kind, contiguous(outputs.data(), 1, n), {targets.data(), n}, quantiles.data(), &weight, 0.25);
  CHECK_LE(std::abs(loss - expected), static_cast<double>(n + 8) * kEpsilon<T> * magnitude);
  CHECK_LE(largest_difference(outputs, gradient), 8 * kEpsilon<T> * (1 + largest_magnitude(gradient)));
}

TEST_CASE_TEMPLATE("pointwise losses, which skip NaN targets", T, float, double) {
  on_each_set([] {
    Random random;
    for (const Loss kind : {Loss::kSigmoidCrossEntropy, Loss::kSquared, Loss::kAbsolute, Loss::kQuantile}) {
      for (Index n = 1; n <= kLongestRow; ++n) {
        for (const double size : {3.0, 1e4}) check_pointwise<T>(kind, n, size, random);
      }
    }
  });
}

}  // namespace
}  // namespace pyrnn::test
