#include "os/cgroup.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdlib>
#include <fstream>
#include <limits>
#include <vector>

namespace ferrule::os {
namespace {

constexpr int kNoQuota = std::numeric_limits<int>::max();

struct Mount {
  bool is_v2;
  std::string group;  // the one that is at the top of the folder
  std::string folder;
};

// Empty if the file cannot be read. Not std::getline, which would hide a lack of memory.
std::string contents_of(const std::string& path) {
  std::string text;
  std::array<char, 1024> block{};
  for (std::ifstream file(path); file.read(block.data(), block.size()).gcount() > 0;) {
    text.append(block.data(), static_cast<size_t>(file.gcount()));
  }
  return text;
}

std::vector<std::string> split(const std::string& text, char separator) {
  std::vector<std::string> parts;
  for (size_t start = 0; start < text.size(); start += parts.back().size() + 1) {
    parts.push_back(text.substr(start, text.find(separator, start) - start));
  }
  return parts;
}

// "cpu,cpuacct" has the CPU controller, and "cpuset" has not.
bool has_cpu_controller(const std::string& list) {
  return std::ranges::count(split(list, ','), "cpu") > 0;
}

// A line is like "33 24 0:29 /docker/1a2b /sys/fs/cgroup/cpu rw shared:9 - cgroup cgroup rw,cpu,cpuacct".
std::vector<Mount> cpu_mounts(const std::string& root) {
  std::vector<Mount> mounts;
  for (const std::string& line : split(contents_of(root + "/proc/self/mountinfo"), '\n')) {
    if (line.find(" - cgroup") == std::string::npos) continue;
    const bool is_v2 = line.find(" - cgroup2 ") != std::string::npos;
    const std::vector<std::string> fields = split(line, ' ');
    if (fields.size() > 4 && (is_v2 || has_cpu_controller(fields.back())))
      mounts.push_back({is_v2, fields[3], fields[4]});
  }
  if (mounts.empty()) return {{true, "/", "/sys/fs/cgroup"}, {false, "/", "/sys/fs/cgroup/cpu"}};
  return mounts;
}

// A line is like "4:cpu,cpuacct:/docker/1a2b/worker", and in v2 "0::/worker".
std::string own_group(const std::string& root, bool is_v2) {
  for (const std::string& line : split(contents_of(root + "/proc/self/cgroup"), '\n')) {
    const size_t first = line.find(':') + 1;
    const size_t last = line.find(":/", first);
    if (last == std::string::npos) continue;
    if (is_v2 ? first == last : has_cpu_controller(line.substr(first, last - first))) return line.substr(last + 1);
  }
  return "";
}

// v2 has "QUOTA PERIOD" in one file, and v1 a file for each. A quota of "max" or -1 means none.
int quota_of_folder(const std::string& folder, bool is_v2) {
  const std::string text = is_v2
                               ? contents_of(folder + "/cpu.max")
                               : contents_of(folder + "/cpu.cfs_quota_us") + contents_of(folder + "/cpu.cfs_period_us");
  char* rest = nullptr;
  const std::int64_t quota = std::strtoll(text.c_str(), &rest, 10);
  const std::int64_t period = std::strtoll(rest, nullptr, 10);
  if (quota <= 0 || period <= 0) return kNoQuota;
  return static_cast<int>(std::min<std::int64_t>((quota - 1) / period + 1, kNoQuota));
}

}  // namespace

std::optional<int> cgroup_cpu_quota(const std::string& root) {
  int cpus = kNoQuota;
  for (const Mount& mount : cpu_mounts(root)) {
    std::string group = own_group(root, mount.is_v2);
    // A container sees only its own part of the tree.
    if ((group + "/").starts_with(mount.group + "/")) group.erase(0, mount.group.size());
    for (;; group.resize(group.rfind('/'))) {
      cpus = std::min(cpus, quota_of_folder(root + mount.folder + group, mount.is_v2));
      if (group.empty()) break;
    }
  }
  return cpus != kNoQuota ? std::optional(cpus) : std::nullopt;
}

}  // namespace ferrule::os
