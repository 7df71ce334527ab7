// What all the tests share: instruction sets, random data and comparisons.
#pragma once

#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <ostream>
#include <string>
#include <vector>

#include "common/keys.hpp"
#include "runtime/cpu.hpp"
#include "runtime/pool.hpp"

namespace pyrnn::wide {
extern const InstructionSet kInstructionSet;
}

namespace pyrnn::wide_bf16 {
extern const NarrowKernels kNarrowKernels;
}
namespace pyrnn::wide_vnni {
extern const NarrowKernels kNarrowKernels;
}

namespace pyrnn::test {

template <class T>
inline constexpr double kEpsilon = std::numeric_limits<T>::epsilon();
template <class T>
inline constexpr T kNan = std::numeric_limits<T>::quiet_NaN();
/// Two of the widest vectors and one more element: rows up to this long put a value in every lane and every tail.
inline constexpr Index kLongestRow = 33;

/// Runs `body` under each set that this CPU supports, and under the emulated 64-byte one.
void on_each_set(const auto& body) {
  std::vector<const InstructionSet*> sets = supported_instruction_sets();
  sets.push_back(&wide::kInstructionSet);
  for (const InstructionSet* set : sets) {
    INFO("instruction set ", std::string(set->name));
    if (set == sets.back()) use_instruction_set(*set, &wide_bf16::kNarrowKernels, &wide_vnni::kNarrowKernels);
    else use_instruction_set(*set);
    body();
  }
  use_instruction_set(*sets.front());
}

/// Sets the number of threads for a scope.
class Threads {
 public:
  explicit Threads(Index count) { set_thread_count(count); }
  ~Threads() { set_thread_count(before_); }

 private:
  Index before_ = thread_count();
};

/// Unlike the distributions of <random>, gives the same numbers with every standard library.
class Random {
 public:
  Index below(Index limit) { return static_cast<Index>(next() % static_cast<std::uint64_t>(limit)); }

  /// Uniform in (-scale, scale), and exact in float32, so that both precisions see the same problem.
  template <class T = double>
  std::vector<T> values(Index count, double scale = 1) {
    std::vector<T> result(count);
    for (T& value : result) value = static_cast<float>(scale * (static_cast<double>(next() >> 11) * 0x1p-52 - 1));
    return result;
  }

 private:
  std::uint64_t next() { return derive_key(0, drawn_++); }

  Index drawn_ = 0;
};

/// NaN if any difference is NaN, and infinite if the sizes differ, so that neither passes a comparison.
template <class A, class B>
double largest_difference(const std::vector<A>& a, const std::vector<B>& b) {
  if (a.size() != b.size()) return HUGE_VAL;
  double largest = 0;
  for (std::size_t i = 0; i < a.size(); ++i) {
    const double difference = std::abs(static_cast<double>(a[i]) - static_cast<double>(b[i]));
    if (std::isnan(difference)) return difference;
    largest = std::max(largest, difference);
  }
  return largest;
}

template <class T>
double largest_magnitude(const std::vector<T>& values) {
  return largest_difference(values, std::vector<T>(values.size()));
}

template <class T>
bool same_bits(const std::vector<T>& a, const std::vector<T>& b) {
  return a.size() == b.size() && (a.empty() || std::memcmp(a.data(), b.data(), a.size() * sizeof(T)) == 0);
}

}  // namespace pyrnn::test
