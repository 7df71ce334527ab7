// The cores that this process may use.
#pragma once

#include <bitset>
#include <filesystem>

#include "common/views.hpp"

namespace pyrnn {

/// A bit for each CPU, by its number. None is set where the system does not tell.
using Cpus = std::bitset<1024>;

/// The CPUs that this thread's affinity allows. When asked to bind threads, OpenMP confines the first one to the first
/// of its places, and spreads only its own workers. That is no limit on the process, so then all of its places count.
Cpus allowed_cpus();
/// Sets this thread's affinity, where the system allows it.
void run_on(const Cpus& cpus);

/// PYRNN_NUM_THREADS, else OMP_NUM_THREADS, else the cores that affinity and the cgroup quota allow.
Index default_thread_count();

/// The tightest CPU quota, in cores, on this process's control group or any above it; infinite if there is none.
/// `root` is where /proc and /sys are.
double cgroup_quota(const std::filesystem::path& root = "/");

}  // namespace pyrnn
