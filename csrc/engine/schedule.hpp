// Decides which sequences run together and on which thread, from shapes and cache sizes alone, so that runs repeat.
#pragma once

#include <span>
#include <vector>

#include "engine/architecture.hpp"

namespace pyrnn {

/// Sequences that step together, longest first. The live ones are always the first rows, so no padding is computed.
/// A reverse pass has the same schedule: its step s reads position length - 1 - s.
struct Band {
  struct Member {
    Index sequence, length;
  };
  std::vector<Member> members;
  Index rows = 0;  // the sum of the lengths

  Index size() const { return std::ssize(members); }
  Index steps() const { return members.front().length; }
  const Member& operator[](Index i) const { return members[static_cast<std::size_t>(i)]; }
  Index position(Index i, Index step, bool backwards) const { return backwards ? (*this)[i].length - 1 - step : step; }
  /// How many members take part in `step`, searching from a nearby answer.
  Index live(Index step, Index guess) const {
    while (guess > 0 && (*this)[guess - 1].length <= step) --guess;
    while (guess < size() && (*this)[guess].length > step) ++guess;
    return guess;
  }
};

/// Either each thread takes a share of the sequences in one direction from start to end, with no waiting; or, when
/// the weights are too large for that or the sequences too few, a team of threads splits the units of every step.
struct Schedule {
  std::vector<std::vector<Band>> shares;  // no band holds an empty sequence
  Index threads = 1;
  Index team = 1;
  Index chunk_threads = 1;  // for the products that do not wait for the state

  Index share_count() const { return std::ssize(shares); }
};

Schedule make_schedule(const Architecture& architecture, std::span<const Index> lengths, Index element_bytes,
                       bool training);

/// Rows of a band whose input products, or weight gradients, are computed together: `wanted`, or at least a step.
Index chunk_rows(const Band& band, Index wanted);

}  // namespace pyrnn
