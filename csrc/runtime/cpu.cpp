#include "runtime/cpu.hpp"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <stdexcept>
#include <string>
#include <string_view>
#include <thread>

#ifdef __linux__
#include <sched.h>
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

std::string environment(const char* name) {
  const char* value = std::getenv(name);
  return value ? value : "";
}

#ifdef __linux__
/// The tightest CPU quota, in cores, on this process's control group or any above it.
double cgroup_quota() {
  namespace fs = std::filesystem;
  double cores = HUGE_VAL;
  const auto limit = [&](std::istream& quota_file, std::istream& period_file) {
    double quota = 0, period = 0;  // "max" and -1 mean no quota
    if (quota_file >> quota && period_file >> period && quota > 0 && period > 0)
      cores = std::min(cores, quota / period);
  };
  std::ifstream groups("/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {  // id:controllers:path
    const bool version2 = line.starts_with("0::");
    if (!version2 && line.find(":cpu,") == std::string::npos && line.find(":cpu:") == std::string::npos) continue;
    const fs::path root = version2 ? "/sys/fs/cgroup" : "/sys/fs/cgroup/cpu";
    for (fs::path group = fs::path(line.substr(line.rfind(':') + 1)).relative_path();; group = group.parent_path()) {
      std::ifstream quota(root / group / (version2 ? "cpu.max" : "cpu.cfs_quota_us"));
      std::ifstream period(root / group / "cpu.cfs_period_us");
      limit(quota, version2 ? quota : period);
      if (group.empty()) break;
    }
  }
  return cores;
}
#endif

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
  const std::string wanted = environment("PYRNN_ISA");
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
  constexpr Index kTypical = Index{1} << 20;
#ifdef _SC_LEVEL2_CACHE_SIZE
  static const Index reported = sysconf(_SC_LEVEL2_CACHE_SIZE);
  if (reported > 0) return reported;
#endif
  return kTypical;
}

Index default_thread_count() {
  for (const char* name : {"PYRNN_NUM_THREADS", "OMP_NUM_THREADS"}) {
    const Index count = std::strtol(environment(name).c_str(), nullptr, 10);  // OpenMP's "4,2" means 4 at the top
    if (count > 0) return count;
  }
  double cores = std::thread::hardware_concurrency();
#ifdef __linux__
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) cores = CPU_COUNT(&allowed);
  cores = std::min(cores, std::ceil(cgroup_quota()));
#endif
  return most(1, static_cast<Index>(cores));
}

}  // namespace pyrnn
