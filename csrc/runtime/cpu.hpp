// What the machine offers: its instruction sets and caches.
#pragma once

#include <atomic>
#include <type_traits>
#include <vector>

#include "kernels/narrow.hpp"
#include "kernels/table.hpp"

namespace pyrnn {

namespace detail {
extern std::atomic<const InstructionSet*> chosen_set;
const InstructionSet& choose_instruction_set();
}  // namespace detail

/// The sets that this CPU runs, fastest first.
std::vector<const InstructionSet*> supported_instruction_sets();

/// The fastest supported set, or the one that PYRNN_ISA names. Throws std::invalid_argument for a wrong name.
inline const InstructionSet& instruction_set() {  // inline, because every step asks
  const InstructionSet* set = detail::chosen_set.load(std::memory_order_acquire);
  return set ? *set : detail::choose_instruction_set();
}

/// The dot-product kernels that go with the instruction set in use; null if the CPU has none for that precision.
const NarrowKernels* narrow_kernels(Precision precision);

/// For tests, which may also bring narrow kernels of their own. Packs, tapes and streams made under another set must
/// not be used afterwards.
void use_instruction_set(const InstructionSet& set, const NarrowKernels* bfloat16 = nullptr,
                         const NarrowKernels* int8 = nullptr);

template <class T>
const Kernels<T>& kernels() {
  if constexpr (std::is_same_v<T, float>) return instruction_set().float32;
  else return instruction_set().float64;
}

inline constexpr Index kTypicalL2Bytes = Index{1} << 20;
/// The size of one core's level 2 cache. Cores of one CPU can differ, so no result may depend on it.
Index l2_bytes();

}  // namespace pyrnn
