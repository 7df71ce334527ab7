// Mamba's filter and scan: the equations, and finite differences.
#include "ops/mamba.hpp"
#include "support.hpp"

namespace pyrnn::test {
namespace {

using Values = std::vector<double>;

double silu(double x) { return x / (1 + std::exp(-x)); }

/// Checks some entries of `gradient` against the slope of loss() along those of `values`.
void check_slopes(Values& values, const Values& gradient, const auto& loss) {
  constexpr double kStep = 1e-6;
  for (std::size_t i = 0; i < values.size(); i += 1 + values.size() / 7) {
    const double value = values[i];
    values[i] = value + kStep;
    const double above = loss();
    values[i] = value - kStep;
    const double below = loss();
    values[i] = value;
    CHECK_LE(std::abs((above - below) / (2 * kStep) - gradient[i]), 1e-6 * (1 + largest_magnitude(gradient)));
  }
}

constexpr Index kChannels = 35, kStates = 3, kTaps = 3, kRows = 133;  // the long sequence has two segments
const std::vector<Range> kSequences{{0, 131}, {131, 131}, {131, kRows}};

TEST_CASE("the selective scan follows its equations, and its gradients their slopes") {
  constexpr Index kWidth = 3 * kChannels + 2 * kStates, kState = kStates * kChannels;
  Random random;
  Values x = random.values(kRows * kWidth), rates = random.values(kState), skip = random.values(kChannels);
  Values first = random.values(3 * kState), y(kRows * kChannels), last(first.size());
  const Values dy = random.values(std::ssize(y));
  for (double& rate : rates) rate = -0.1 - std::abs(rate);
  const auto parts = []<class T>(T* row) {
    const Rows<T> all{row, kWidth};
    return ScanSteps<T>{all, all.from(0, kChannels), all.from(0, 2 * kChannels), all.from(0, 3 * kChannels),
                        all.from(0, 3 * kChannels + kStates)};
  };
  const SelectiveScan<double> scan{
      {kRows, parts(std::as_const(x).data()), contiguous(rates.data(), kStates, kChannels), skip.data()},
      kSequences,
      {first.data(), kState}};
  const auto loss = [&] {
    scan.forward({y.data(), kChannels}, {last.data(), kState});
    return std::inner_product(y.begin(), y.end(), dy.begin(), 0.0);
  };
  const Threads several(7);  // so that the channels are shared out too
  on_each_set([&] {
    loss();
    const Index row = 131, channel = kChannels - 1;
    const ScanSteps<const double> step = scan.all.x.from(row, channel);
    const double dt = std::log1p(std::exp(*step.step[0])), u = *step.u[0];
    double sum = skip[channel] * u;
    for (Index n = 0, at = channel; n < kStates; ++n, at += kChannels)
      sum += step.c[0][n] * (std::exp(dt * rates[at]) * first[2 * kState + at] + dt * step.b[0][n] * u);
    CHECK_LE(std::abs(y[row * kChannels + channel] - sum * silu(*step.gate[0])), 1e-12);

    Values dx(x.size()), d_first(first.size()), d_rates(rates.size()), d_skip(skip.size());
    scan.backward({{dy.data(), kChannels},
                   parts(dx.data()),
                   {d_first.data(), kState},
                   {d_rates.data(), kChannels},
                   d_skip.data()},
                  {});
    check_slopes(x, dx, loss);
    check_slopes(first, d_first, loss);
    check_slopes(rates, d_rates, loss);
    check_slopes(skip, d_skip, loss);
  });
}

TEST_CASE("the channels' filters follow their equation, and their gradients their slopes") {
  constexpr Index kMemory = (kTaps - 1) * kChannels;
  Random random;
  Values x = random.values(kRows * kChannels), taps = random.values((kTaps + 1) * kChannels);
  Values memory = random.values(3 * kMemory), y(x.size()), last(memory.size());
  const Values dy = random.values(std::ssize(y));
  const ChannelFilters<double> filters{contiguous(x.data(), kRows, kChannels),
                                       kSequences,
                                       contiguous(taps.data(), kTaps + 1, kChannels),
                                       {memory.data(), kMemory}};
  const auto loss = [&] {
    filters.forward({y.data(), kChannels}, {last.data(), kMemory});
    return std::inner_product(y.begin(), y.end(), dy.begin(), 0.0);
  };
  on_each_set([&] {
    loss();
    const double sum = taps[0] * memory[kChannels] + taps[kChannels] * x[0] + taps[2 * kChannels] * x[kChannels];
    CHECK_LE(std::abs(y[kChannels] - silu(sum + taps[kTaps * kChannels])), 1e-12);

    Values dx(x.size()), d_memory(memory.size()), d_taps(taps.size());
    filters.backward({dy.data(), kChannels}, {}, {dx.data(), kChannels}, {d_memory.data(), kMemory},
                     {d_taps.data(), kChannels});
    check_slopes(x, dx, loss);
    check_slopes(memory, d_memory, loss);
    check_slopes(taps, d_taps, loss);
  });
}

}  // namespace
}  // namespace pyrnn::test
