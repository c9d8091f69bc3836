// How many cores this process may really use.
#pragma once

#include <optional>
#include <string>

namespace lanewise::runtime {

/// The cores in the process's affinity mask, or fewer if its control group allows less CPU time.
int usable_cores();

/// The tightest quota, in whole cores, of the process's control groups and their ancestors.
/// `membership` is a file like /proc/self/cgroup, and `mount` a folder like /sys/fs/cgroup.
std::optional<int> cgroup_cores(const std::string& membership, const std::string& mount);

}  // namespace lanewise::runtime
