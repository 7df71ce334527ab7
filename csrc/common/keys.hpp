// Random keys for dropout masks.
#pragma once

#include <cstdint>

#include "common/views.hpp"

namespace pyrnn {

/// Mixes a seed with an index, so that every row of every mask has a key of its own (SplitMix64).
inline std::uint64_t derive_key(std::uint64_t seed, Index index) {
  std::uint64_t key = seed + 0x9E3779B97F4A7C15ULL * static_cast<std::uint64_t>(index + 1);
  key = (key ^ (key >> 30)) * 0xBF58476D1CE4E5B9ULL;
  key = (key ^ (key >> 27)) * 0x94D049BB133111EBULL;
  return key ^ (key >> 31);
}

}  // namespace pyrnn
