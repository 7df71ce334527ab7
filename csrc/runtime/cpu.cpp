#include "runtime/cpu.hpp"

#include <atomic>
#include <cstdlib>
#include <stdexcept>
#include <string>
#include <string_view>

#ifdef __linux__
#include <sys/auxv.h>
#include <unistd.h>
#endif

namespace pyrnn {

#define PYRNN_DECLARE_SET(name)                \
  namespace name {                             \
  extern const InstructionSet kInstructionSet; \
  extern const NarrowKernels kNarrowKernels;   \
  }
PYRNN_DECLARE_SET(baseline)
PYRNN_DECLARE_SET(avx2)
PYRNN_DECLARE_SET(avx512)
PYRNN_DECLARE_SET(neon)
PYRNN_DECLARE_SET(avx2_int8)
PYRNN_DECLARE_SET(avx512_int8)
PYRNN_DECLARE_SET(avx512_vnni)
PYRNN_DECLARE_SET(avx512_bf16)
PYRNN_DECLARE_SET(neon_dotprod)
PYRNN_DECLARE_SET(neon_bf16)

namespace {

std::atomic<const NarrowKernels*> chosen_bfloat16{nullptr}, chosen_int8{nullptr};

const NarrowKernels* find_narrow_kernels(std::string_view set, Precision precision) {
  const bool int8 = precision == Precision::kInt8;
#if defined(__x86_64__)
  if (set == "avx2" && int8) return &avx2_int8::kNarrowKernels;
  if (set == "avx512" && int8)
    return __builtin_cpu_supports("avx512vnni") ? &avx512_vnni::kNarrowKernels : &avx512_int8::kNarrowKernels;
  if (set == "avx512" && __builtin_cpu_supports("avx512bf16")) return &avx512_bf16::kNarrowKernels;
#elif defined(__aarch64__) && defined(__linux__)
  constexpr unsigned long kHasBfloat16 = 1UL << 14;  // HWCAP2_BF16, which older C libraries lack
  if (set == "neon" && int8 && (getauxval(AT_HWCAP) & HWCAP_ASIMDDP)) return &neon_dotprod::kNarrowKernels;
  if (set == "neon" && !int8 && (getauxval(AT_HWCAP2) & kHasBfloat16)) return &neon_bf16::kNarrowKernels;
#elif defined(__aarch64__) && defined(__APPLE__)
  if (set == "neon" && int8) return &neon_dotprod::kNarrowKernels;  // every Apple silicon Mac has it
#endif
  return nullptr;
}

}  // namespace

std::vector<const InstructionSet*> supported_instruction_sets() {
  std::vector<const InstructionSet*> sets;
#if defined(__x86_64__)
  if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512dq") &&
      __builtin_cpu_supports("avx512bw")) {
    sets.push_back(&avx512::kInstructionSet);
  }
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) sets.push_back(&avx2::kInstructionSet);
#elif defined(__aarch64__)
  sets.push_back(&neon::kInstructionSet);
#endif
  sets.push_back(&baseline::kInstructionSet);
  return sets;
}

std::atomic<const InstructionSet*> detail::chosen_set{nullptr};

const InstructionSet& detail::choose_instruction_set() {
  const char* const variable = std::getenv("PYRNN_ISA");
  const std::string wanted = variable ? variable : "";
  std::string names;
  for (const InstructionSet* set : supported_instruction_sets()) {
    if (wanted.empty() || wanted == set->name) {
      use_instruction_set(*set);
      return *set;
    }
    names += (names.empty() ? "" : ", ") + std::string(set->name);
  }
  throw std::invalid_argument("PYRNN_ISA=" + wanted +
                              " is not an instruction set that this CPU runs; use one of: " + names);
}

const NarrowKernels* narrow_kernels(Precision precision) {
  if (precision == Precision::kFull) return nullptr;
  instruction_set();
  return precision == Precision::kInt8 ? chosen_int8 : chosen_bfloat16;
}

void use_instruction_set(const InstructionSet& set, const NarrowKernels* bfloat16, const NarrowKernels* int8) {
  chosen_bfloat16 = bfloat16 ? bfloat16 : find_narrow_kernels(set.name, Precision::kBfloat16);
  chosen_int8 = int8 ? int8 : find_narrow_kernels(set.name, Precision::kInt8);
  detail::chosen_set = &set;
}

Index l2_bytes() {
#ifdef _SC_LEVEL2_CACHE_SIZE
  static const Index reported = sysconf(_SC_LEVEL2_CACHE_SIZE);
  if (reported > 0) return reported;
#endif
  return kTypicalL2Bytes;
}

}  // namespace pyrnn
