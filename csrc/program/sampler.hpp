// Chooses the next token from its logits.
#pragma once

#include <algorithm>
#include <numeric>
#include <span>
#include <vector>

#include "common/keys.hpp"
#include "runtime/cpu.hpp"

namespace pyrnn {

struct Sampling {
  double temperature = 0;  // 0 takes the likeliest
  Index top_k = 0;         // 0 for all
  double top_p = 1;
  std::uint64_t seed = 0;
};

/// The first of the highest.
template <class T>
Id highest(const T* scores, Index count) {
  Index best = 0;
  T peak = scores[0];
  for (Index i = 1; i < count; ++i) {
    if (scores[i] > peak) peak = scores[best = i];
  }
  return static_cast<Id>(best);
}

/// It holds one thread's scratch space.
template <class T>
class Sampler {
 public:
  Sampler(const Sampling& how, Index tokens)
      : how_(how), tokens_(tokens), order_(static_cast<std::size_t>(how.temperature > 0 ? tokens : 0)) {
    std::iota(order_.begin(), order_.end(), 0);
  }

  /// Overwrites the logits. The draw depends only on the seed, the sample and the step.
  Id choose(T* logits, Index sample, Index step) {
    const Id likeliest = highest(logits, tokens_);
    if (how_.temperature == 0) return likeliest;
    const T peak = logits[likeliest];
    for (Index i = 0; i < tokens_; ++i)
      logits[i] = static_cast<T>(std::max((logits[i] - peak) / how_.temperature, -1e4));
    kernels<T>().apply(Function::kExp, logits, logits, tokens_);

    std::span<const Id> kept = likeliest_first(logits);
    const auto mass = [&] {
      return std::accumulate(kept.begin(), kept.end(), 0.0, [&](double sum, Id id) { return sum + logits[id]; });
    };
    const auto reaching = [&](double wanted) {
      std::size_t place = 0;
      for (double sum = logits[kept[0]]; sum < wanted && place + 1 < kept.size();) sum += logits[kept[++place]];
      return place;
    };
    if (how_.top_p < 1) kept = kept.first(reaching(how_.top_p * mass()) + 1);
    const double uniform = static_cast<double>((derive_key(derive_key(how_.seed, sample), step) >> 11) + 1) * 0x1p-53;
    return kept[reaching(uniform * mass())];
  }

 private:
  /// The top k; or if none is to be left out, all in their own order.
  std::span<const Id> likeliest_first(const T* odds) {
    if (how_.top_k == 0 && how_.top_p == 1) return order_;
    const auto end = order_.begin() + (how_.top_k > 0 ? least(how_.top_k, tokens_) : tokens_);
    const auto before = [odds](Id a, Id b) { return odds[a] > odds[b] || (odds[a] == odds[b] && a < b); };
    std::nth_element(order_.begin(), end, order_.end(), before);
    std::sort(order_.begin(), end, before);
    return {order_.begin(), end};
  }

  Sampling how_;
  Index tokens_;
  std::vector<Id> order_;
};

}  // namespace pyrnn
