#include "runtime/cpu_count.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <fstream>
#include <thread>

namespace lanewise::runtime {
namespace {

int cores_in_affinity_mask() {
#ifdef __linux__
  std::array<cpu_set_t, 16> masks{};  // One holds only 1,024 cores.
  if (sched_getaffinity(getpid(), sizeof masks, masks.data()) == 0) {
    return CPU_COUNT_S(sizeof masks, masks.data());
  }
#endif
  return static_cast<int>(std::thread::hardware_concurrency());
}

/// Without a limit, version 2 says "max" and version 1 says -1.
std::optional<int> quota_of(const std::string& group, bool is_version_2) {
  std::int64_t quota = 0;
  std::int64_t period = 0;
  if (is_version_2) {
    std::ifstream(group + "/cpu.max") >> quota >> period;
  } else {
    std::ifstream(group + "/cpu.cfs_quota_us") >> quota;
    std::ifstream(group + "/cpu.cfs_period_us") >> period;
  }
  if (quota <= 0 || period <= 0) return std::nullopt;
  return static_cast<int>(std::min<std::int64_t>((quota - 1) / period + 1, 1 << 20));
}

}  // namespace

std::optional<int> cgroup_cores(const std::string& membership, const std::string& mount) {
  std::optional<int> tightest;
  std::ifstream file(membership);
  // Each line is "number:controllers:path", and version 2 names no controllers.
  for (std::string number, controllers, path; std::getline(file, number, ':') &&
                                              std::getline(file, controllers, ':') &&
                                              std::getline(file, path);) {
    const bool is_version_2 = controllers.empty();
    if (!is_version_2 && ("," + controllers + ",").find(",cpu,") == std::string::npos) continue;
    const std::string root = is_version_2 ? mount : mount + "/cpu";
    while (true) {
      if (const auto quota = quota_of(root + path, is_version_2)) {
        tightest = std::min(*quota, tightest.value_or(*quota));
      }
      const std::size_t slash = path.rfind('/');
      if (slash == std::string::npos) break;
      path.resize(slash);
    }
  }
  return tightest;
}

int usable_cores() {
  const int cores = std::max(cores_in_affinity_mask(), 1);
  return std::min(cores, cgroup_cores("/proc/self/cgroup", "/sys/fs/cgroup").value_or(cores));
}

}  // namespace lanewise::runtime
