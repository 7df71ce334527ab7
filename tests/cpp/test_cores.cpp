// The cgroup quota, read from made-up /proc and /sys folders.
#include <fstream>
#include <map>
#include <random>

#include "runtime/cores.hpp"
#include "support.hpp"

namespace pyrnn::test {
namespace {

namespace fs = std::filesystem;
using Files = std::map<std::string, std::string>;

/// `files` are under /sys/fs/cgroup.
double quota_of(const std::string& groups, Files files) {
  const fs::path root = fs::temp_directory_path() / ("pyrnn-" + std::to_string(std::random_device()()));
  files["../../../proc/self/cgroup"] = groups;
  for (const auto& [name, text] : files) {
    const fs::path path = (root / "sys/fs/cgroup" / name).lexically_normal();
    fs::create_directories(path.parent_path());
    std::ofstream(path) << text << '\n';
  }
  const double cores = cgroup_quota(root);
  fs::remove_all(root);
  return cores;
}

Files version1(const std::string& folder, const std::string& quota = "150000") {
  return {{folder + "/cpu.cfs_quota_us", quota}, {folder + "/cpu.cfs_period_us", "100000"}};
}

TEST_CASE("the tightest quota of a group and those above it counts") {
  CHECK_EQ(quota_of("0::/a/b", {{"a/cpu.max", "200000 100000"}, {"a/b/cpu.max", "max 100000"}}), 2);
  CHECK_EQ(quota_of("0::/a/b", {{"a/cpu.max", "200000 100000"}, {"a/b/cpu.max", "25000 50000"}}), 0.5);
  CHECK_EQ(quota_of("4:cpu:/docker/id", version1("cpu")), 1.5);  // a container sees its own group as the root
}

TEST_CASE("the controllers may come in any order") {
  for (const std::string controllers : {"cpu", "cpu,cpuacct", "cpuacct,cpu", "cpuset,cpu,cpuacct"}) {
    for (const std::string& mount : {std::string("cpu"), std::string("cpu,cpuacct"), controllers})
      CHECK_EQ(quota_of("5:memory:/\n4:" + controllers + ":/job\n0::/", version1(mount + "/job")), 1.5);
  }
}

TEST_CASE("a group's path may hold colons") {
  const std::string group = "system.slice/pod.slice:cri-containerd:id";
  CHECK_EQ(quota_of("0::/" + group, {{group + "/cpu.max", "300000 100000"}}), 3);
  CHECK_EQ(quota_of("4:cpu,cpuacct:/" + group, version1("cpu/" + group)), 1.5);
}

TEST_CASE("other controllers and unlimited groups set no quota") {
  CHECK_EQ(quota_of("3:cpuset:/job\n2:cpuacct:/job\n1:memory:/a:cpu:/job", version1("cpu/job")), HUGE_VAL);
  CHECK_EQ(quota_of("1:cpu:/job", version1("cpu/job", "-1")), HUGE_VAL);
  CHECK_EQ(quota_of("", {}), HUGE_VAL);
}

}  // namespace
}  // namespace pyrnn::test
