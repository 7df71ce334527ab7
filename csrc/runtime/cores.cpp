#include "runtime/cores.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdlib>
#include <fstream>
#include <functional>
#include <numeric>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#ifdef __linux__
#include <dlfcn.h>
#include <sched.h>
#endif

namespace pyrnn {
namespace {

namespace fs = std::filesystem;

double quota_in(const fs::path& group, bool version2) {
  std::ifstream quota_file(group / (version2 ? "cpu.max" : "cpu.cfs_quota_us"));
  std::ifstream period_file(group / "cpu.cfs_period_us");
  double quota = 0, period = 0;  // "max" and -1 mean no quota
  const bool limited = quota_file >> quota && (version2 ? quota_file : period_file) >> period;
  return limited && quota > 0 && period > 0 ? quota / period : HUGE_VAL;
}

#ifdef __linux__
/// The files of the OpenMP runtimes in this process: GNU's, LLVM's and Intel's, which wheels often rename.
std::vector<std::string> openmp_runtimes() {
  std::vector<std::string> found;
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) {
    const std::string_view name = std::string_view(line).substr(line.rfind('/') + 1);
    if (name.starts_with("libgomp") || name.starts_with("libomp") || name.starts_with("libiomp"))
      found.push_back(line.substr(line.find('/')));
  }
  found.erase(std::unique(found.begin(), found.end()), found.end());
  return found;
}

/// The sets of CPUs that a runtime binds threads to. It took them from the affinity that it found when it started.
std::vector<Cpus> places_of(const std::string& runtime) {
  void* library = dlopen(runtime.c_str(), RTLD_LAZY | RTLD_NOLOAD);
  if (!library) return {};
  const auto count = reinterpret_cast<int (*)()>(dlsym(library, "omp_get_num_places"));
  const auto size = reinterpret_cast<int (*)(int)>(dlsym(library, "omp_get_place_num_procs"));
  const auto list = reinterpret_cast<void (*)(int, int*)>(dlsym(library, "omp_get_place_proc_ids"));
  std::vector<Cpus> places(static_cast<std::size_t>(count && size && list ? count() : 0));
  for (int place = 0; Cpus& cpus : places) {
    std::vector<int> ids(static_cast<std::size_t>(size(place)));
    list(place++, ids.data());
    for (const int id : ids) cpus |= Cpus(1) << static_cast<std::size_t>(id);
  }
  dlclose(library);
  return places;
}

#endif

}  // namespace

Cpus allowed_cpus() {
  Cpus all;
#ifdef __linux__
  cpu_set_t mask;
  if (sched_getaffinity(0, sizeof mask, &mask) != 0) return all;
  const Cpus own = all = std::bit_cast<Cpus>(mask);
  constexpr std::array kBindings{"OMP_PROC_BIND", "OMP_PLACES", "GOMP_CPU_AFFINITY", "KMP_AFFINITY"};
  if (std::ranges::none_of(kBindings, [](const char* name) { return std::getenv(name); })) return all;
  for (const std::string& runtime : openmp_runtimes()) {
    const std::vector<Cpus> places = places_of(runtime);
    if (!places.empty() && places.front() == own) all = std::reduce(places.begin(), places.end(), all, std::bit_or{});
  }
  run_on(own);  // LLVM's runtime binds a thread that asks it about places
#endif
  return all;
}

void run_on([[maybe_unused]] const Cpus& cpus) {
#ifdef __linux__
  const auto mask = std::bit_cast<cpu_set_t>(cpus);
  sched_setaffinity(0, sizeof mask, &mask);
#endif
}

double cgroup_quota(const fs::path& root) {
  double cores = HUGE_VAL;
  std::ifstream groups(root / "proc/self/cgroup");
  for (std::string id, controllers, path;  // the path comes last, and may hold colons
       std::getline(groups, id, ':') && std::getline(groups, controllers, ':') && std::getline(groups, path);) {
    const bool version2 = controllers.empty();
    if (!version2 && ("," + controllers + ",").find(",cpu,") == std::string::npos) continue;
    // Version 1 is mounted under the controllers' names, in either order, and mostly has a link named "cpu".
    for (const std::string& mount :
         version2 ? std::vector<std::string>{""} : std::vector<std::string>{"cpu", "cpu,cpuacct", controllers}) {
      for (fs::path group = fs::path(path).relative_path();; group = group.parent_path()) {
        cores = std::min(cores, quota_in(root / "sys/fs/cgroup" / mount / group, version2));
        if (group.empty()) break;
      }
    }
  }
  return cores;
}

Index default_thread_count() {
  for (const char* name : {"PYRNN_NUM_THREADS", "OMP_NUM_THREADS"}) {
    const char* value = std::getenv(name);
    const Index count = value ? std::strtol(value, nullptr, 10) : 0;  // OpenMP's "4,2" means 4 at the top
    if (count > 0) return count;
  }
  const Cpus cpus = allowed_cpus();
  const auto cores = static_cast<double>(cpus.any() ? cpus.count() : std::thread::hardware_concurrency());
  return most(1, static_cast<Index>(std::min(cores, std::ceil(cgroup_quota()))));
}

}  // namespace pyrnn
