#include "runtime/cpu.hpp"

#include <atomic>
#include <cstdlib>
#include <stdexcept>
#include <string>
#include <string_view>

#ifdef __x86_64__
#include <cpuid.h>
#endif
#ifdef __linux__
#include <sys/auxv.h>
#include <unistd.h>
#endif
#ifdef __APPLE__
#include <sys/sysctl.h>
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
PYRNN_DECLARE_SET(avx2_vnni)
PYRNN_DECLARE_SET(avx512_int8)
PYRNN_DECLARE_SET(avx512_vnni)
PYRNN_DECLARE_SET(avx512_bf16)
PYRNN_DECLARE_SET(neon_dotprod)
PYRNN_DECLARE_SET(neon_bf16)

namespace {

std::atomic<const NarrowKernels*> chosen_bfloat16{nullptr}, chosen_int8{nullptr};

#ifdef __APPLE__
/// A number that the kernel reports, or 0 if it has none of that name. Both sizes of integer are little-endian.
Index system_number(const char* name) {
  std::int64_t number = 0;
  std::size_t size = sizeof number;
  return sysctlbyname(name, &number, &size, nullptr, 0) == 0 ? number : 0;
}
#endif

#ifdef __x86_64__
struct Features {
  bool avx2, avx_vnni, avx512, avx512_vnni, avx512_bf16;
};

/// From CPUID itself, since not every compiler's runtime library knows of them all, or is linked.
Features read_features() {
  struct Leaf {
    unsigned a = 0, b = 0, c = 0, d = 0;
  };
  const auto leaf = [](unsigned number, unsigned part) {
    Leaf l;
    __get_cpuid_count(number, part, &l.a, &l.b, &l.c, &l.d);
    return l;
  };
  const auto has = [](unsigned bits, unsigned wanted) { return (bits & wanted) == wanted; };
  const Leaf basic = leaf(1, 0), extended = leaf(7, 0), latest = extended.a >= 1 ? leaf(7, 1) : Leaf();
  unsigned saved = 0;  // the registers that the operating system keeps for each thread
  if (has(basic.c, bit_OSXSAVE)) asm("xgetbv" : "=a"(saved) : "c"(0) : "edx");
  constexpr unsigned kYmm = 0x06, kZmm = 0xE6, kAvxVnni = 1U << 4, kAvx512Bfloat16 = 1U << 5;
  return {.avx2 = has(saved, kYmm) && has(basic.c, bit_FMA) && has(extended.b, bit_AVX2),
          .avx_vnni = has(latest.a, kAvxVnni),
          .avx512 = has(saved, kZmm) && has(extended.b, bit_AVX512F | bit_AVX512VL | bit_AVX512DQ | bit_AVX512BW),
          .avx512_vnni = has(extended.c, bit_AVX512VNNI),
          .avx512_bf16 = has(latest.a, kAvx512Bfloat16)};
}

const Features& features() {
  static const Features found = read_features();
  return found;
}
#endif

const NarrowKernels* find_narrow_kernels(std::string_view set, Precision precision) {
  const bool int8 = precision == Precision::kInt8;
#if defined(__x86_64__)
  if (set == "avx2" && int8) return features().avx_vnni ? &avx2_vnni::kNarrowKernels : &avx2_int8::kNarrowKernels;
  if (set == "avx512" && int8)
    return features().avx512_vnni ? &avx512_vnni::kNarrowKernels : &avx512_int8::kNarrowKernels;
  if (set == "avx512" && features().avx512_bf16) return &avx512_bf16::kNarrowKernels;
#elif defined(__aarch64__) && defined(__linux__)
  constexpr unsigned long kHasBfloat16 = 1UL << 14;  // HWCAP2_BF16, which older C libraries lack
  if (set == "neon" && int8 && (getauxval(AT_HWCAP) & HWCAP_ASIMDDP)) return &neon_dotprod::kNarrowKernels;
  if (set == "neon" && !int8 && (getauxval(AT_HWCAP2) & kHasBfloat16)) return &neon_bf16::kNarrowKernels;
#elif defined(__aarch64__) && defined(__APPLE__)
  if (set == "neon" && int8) return &neon_dotprod::kNarrowKernels;  // every Apple silicon Mac has it
  if (set == "neon" && system_number("hw.optional.arm.FEAT_BF16")) return &neon_bf16::kNarrowKernels;
#endif
  return nullptr;
}

}  // namespace

std::vector<const InstructionSet*> supported_instruction_sets() {
  std::vector<const InstructionSet*> sets;
#if defined(__x86_64__)
  if (features().avx512) sets.push_back(&avx512::kInstructionSet);
  if (features().avx2) sets.push_back(&avx2::kInstructionSet);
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
#if defined(_SC_LEVEL2_CACHE_SIZE)
  static const Index reported = sysconf(_SC_LEVEL2_CACHE_SIZE);
#elif defined(__APPLE__)
  // On Apple silicon, a cluster of performance cores shares one.
  static const Index cores = system_number("hw.perflevel0.cpusperl2");
  static const Index reported =
      cores > 0 ? system_number("hw.perflevel0.l2cachesize") / cores : system_number("hw.l2cachesize");
#else
  constexpr Index reported = 0;
#endif
  return reported > 0 ? reported : kTypicalL2Bytes;
}

}  // namespace pyrnn
