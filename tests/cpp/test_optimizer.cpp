// The optimisers against their textbook forms.
#include <numeric>

#include "ops/optimizer.hpp"
#include "support.hpp"

namespace pyrnn::test {
namespace {

template <class T>
struct Slot {
  std::vector<T> weights, mean = std::vector<T>(weights.size()), square = mean;

  Trained<T> trained(const OptimizerSettings& s, const std::vector<T>& gradient) {
    return {.weights = weights.data(),
            .gradient = gradient.data(),
            .count = std::ssize(gradient),
            .mean = s.momentum > 0 ? mean.data() : nullptr,
            .square = s.rule == Rule::kSgd ? nullptr : square.data()};
  }
};

template <class T>
double take_step(const OptimizerSettings& settings, Index step, const std::vector<Trained<T>>& parameters) {
  return optimizer_step<T>(settings, step, parameters);
}

void plain_step(const OptimizerSettings& s, Index step, double scale, const auto& gradient, Slot<double>& slot) {
  for (std::size_t i = 0; i < gradient.size(); ++i) {
    const double g = scale * gradient[i];
    double &mean = slot.mean[i], &square = slot.square[i], direction = 0;
    square = s.square_decay * square + (1 - s.square_decay) * g * g;
    if (s.rule == Rule::kAdam) {
      mean = s.momentum * mean + (1 - s.momentum) * g;
      direction = mean / (1 - std::pow(s.momentum, step)) /
                  (std::sqrt(square / (1 - std::pow(s.square_decay, step))) + s.epsilon);
    } else {
      direction = mean = s.momentum * mean + (s.rule == Rule::kSgd ? g : g / (std::sqrt(square) + s.epsilon));
    }
    slot.weights[i] -= s.learning_rate * (direction + s.weight_decay * slot.weights[i]);
  }
}

template <class T>
void check_steps(const OptimizerSettings& settings, Index n) {
  INFO("rule ", int(settings.rule), ", momentum ", settings.momentum, ", ", n, " weights");
  constexpr Index kOther = 5;  // a second parameter, since the norm is over all of them
  Random random;
  Slot<T> first{random.values<T>(n)}, second{random.values<T>(kOther)};
  Slot<double> plain_first{{first.weights.begin(), first.weights.end()}},
      plain_second{{second.weights.begin(), second.weights.end()}};
  for (Index step = 1; step <= 3; ++step) {
    const auto g = random.values<T>(n), other = random.values<T>(kOther);
    const auto squares = [](double total, double value) { return total + value * value; };
    const double norm = std::sqrt(std::accumulate(g.begin(), g.end(), 0.0, squares) +
                                  std::accumulate(other.begin(), other.end(), 0.0, squares));
    const double scale = settings.clip_norm > 0 ? std::min(1.0, settings.clip_norm / norm) : 1;
    const double reported = take_step<T>(settings, step, {first.trained(settings, g), second.trained(settings, other)});
    plain_step(settings, step, scale, g, plain_first);
    plain_step(settings, step, scale, other, plain_second);
    const double rounding = (8 + std::sqrt(n)) * static_cast<double>(step) * kEpsilon<T>;
    CHECK_LE(std::abs(reported - norm), rounding * norm);
    CHECK_LE(largest_difference(first.weights, plain_first.weights), rounding);
    CHECK_LE(largest_difference(second.weights, plain_second.weights), rounding);
  }
}

TEST_CASE_TEMPLATE("each rule, with and without momentum, decay and clipping", T, float, double) {
  const Threads several(3);  // the largest size is split among them
  on_each_set([] {
    for (const Rule rule : {Rule::kSgd, Rule::kRmsprop, Rule::kAdam}) {
      for (const Index n : {1, 16, 33, 40'001}) {
        check_steps<T>({rule, 0.05, 0, 0.9, 1e-3, 0, 0}, n);
        check_steps<T>({rule, 0.05, 0.8, 0.99, 1e-3, 0.1, 2}, n);
      }
    }
  });
}

TEST_CASE("a gradient whose square overflows is clipped, and one that is not finite changes nothing") {
  on_each_set([] {
    const OptimizerSettings settings{.rule = Rule::kSgd, .learning_rate = 1, .clip_norm = 1};
    Slot<float> slot{std::vector<float>(25)};
    std::vector<float> gradient(25, 1e30F);
    take_step<float>(settings, 1, {slot.trained(settings, gradient)});
    CHECK_LE(largest_difference(slot.weights, std::vector(25, -0.2)), kEpsilon<float>);
    const std::vector<float> before = slot.weights;
    for (const float bad : {kNan<float>, HUGE_VALF}) {
      gradient.back() = bad;
      CHECK_FALSE(std::isfinite(take_step<float>(settings, 2, {slot.trained(settings, gradient)})));
      CHECK_UNARY(same_bits(slot.weights, before));
    }
  });
}

TEST_CASE("a table's row catches up on the steps that it sat out") {
  on_each_set([] {
    constexpr Index kWidth = 19;
    const OptimizerSettings settings{Rule::kRmsprop, 0.05, 0, 0.9, 1e-3, 0.1, 0};
    Random random;
    Slot<double> table{random.values(2 * kWidth)}, plain{{table.weights.begin() + kWidth, table.weights.end()}};
    const std::vector<double> before = table.weights;
    const Id row = 1;
    Index last_step[2] = {};
    for (Index step = 1; step <= 4; ++step) {
      const bool used = step == 1 || step == 4;
      const std::vector<double> gradient = random.values(kWidth, used ? 1 : 0);
      plain_step(settings, step, 1, gradient, plain);
      take_step<double>(settings, step,
                        {{table.weights.data(), kWidth, gradient.data(), used ? 1 : 0, &row, nullptr,
                          table.square.data(), last_step}});
    }
    plain.weights.insert(plain.weights.begin(), before.begin(), before.begin() + kWidth);
    CHECK_LE(largest_difference(table.weights, plain.weights), 32 * kEpsilon<double>);
  });
}

}  // namespace
}  // namespace pyrnn::test
