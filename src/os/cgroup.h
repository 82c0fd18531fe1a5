// Linux's control groups.
#pragma once

#include <optional>
#include <string>

namespace ferrule::os {

// The tightest CPU quota, rounded up to whole CPUs, on this process's group or any above it, in cgroup v1 or v2.
// /proc and /sys are looked for under the folder `root`.
std::optional<int> cgroup_cpu_quota(const std::string& root = "");

}  // namespace ferrule::os
