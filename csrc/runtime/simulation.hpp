// Finds the critical path on more threads than there are cores. Only a build with PYRNN_SIMULATE uses it.
#pragma once

#include <algorithm>
#include <chrono>

#include "common/views.hpp"

namespace pyrnn {

/// While it is on, the pool runs a region's shares one after another on the caller, and times each.
struct Simulation {
  bool on = false;
  double spent = 0;    // seconds in regions, as they ran
  double charged = 0;  // and as they would have, with a core for each share

  void run(Index shares, const auto& run_share) {
    constexpr double kMeeting = 0.5e-6,
                     kEachOffer = 0.1e-6;  // seconds; the caller writes each worker's mailbox in turn
    double longest = 0;
    for (Index share = 0; share < shares; ++share) {
      const auto start = std::chrono::steady_clock::now();
      run_share(share);
      const double seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
      spent += seconds;
      longest = std::max(longest, seconds);
    }
    charged += longest + kMeeting + kEachOffer * static_cast<double>(shares - 1);
  }
};

inline Simulation simulation;

}  // namespace pyrnn
