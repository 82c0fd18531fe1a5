#ifdef __linux__

#include <sched.h>
#include <sys/auxv.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <fstream>
#include <limits>
#include <string>

#include "os/system.h"

namespace ferrule::os {
namespace {

constexpr int kNoQuota = std::numeric_limits<int>::max();

// A quota of "max" or -1 means none, and fails to parse or the test below.
int quota_in_cpus(std::istream& quota_stream, std::istream& period_stream) {
  std::int64_t quota = 0;
  std::int64_t period = 0;
  if (!(quota_stream >> quota) || !(period_stream >> period) || quota <= 0 || period <= 0) return kNoQuota;
  return static_cast<int>(std::min<std::int64_t>((quota + period - 1) / period, kNoQuota));
}

int cgroup_v1_cpus() {
  std::ifstream quota("/sys/fs/cgroup/cpu/cpu.cfs_quota_us");
  std::ifstream period("/sys/fs/cgroup/cpu/cpu.cfs_period_us");
  return quota_in_cpus(quota, period);
}

// Any group between the process's own and the root may set a quota.
int cgroup_v2_cpus() {
  std::string group;
  std::ifstream groups("/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    if (line.starts_with("0::/")) group = line.substr(3);
  }
  int cpus = kNoQuota;
  for (;; group.resize(group.rfind('/'))) {
    std::ifstream limit("/sys/fs/cgroup" + group + "/cpu.max");
    cpus = std::min(cpus, quota_in_cpus(limit, limit));
    if (group.empty()) return cpus;
  }
}

}  // namespace

std::size_t system_memory() {
  static const std::size_t bytes = [] {
    struct sysinfo info{};
    if (sysinfo(&info) != 0) return std::numeric_limits<std::size_t>::max() / 2;
    return std::size_t{(info.totalram + info.totalswap) * info.mem_unit};
  }();
  return bytes;
}

// Not getrusage(), whose figure survives exec() and so may be that of the program that started this one.
std::optional<std::size_t> peak_memory() {
  std::ifstream status("/proc/self/status");
  for (std::string word; status >> word;) {
    if (std::size_t kibibytes = 0; word == "VmHWM:" && status >> kibibytes) return kibibytes * 1024;
  }
  return std::nullopt;
}

int usable_cpus() {
  cpu_set_t allowed;
  const int cpus = sched_getaffinity(0, sizeof(allowed), &allowed) == 0 ? CPU_COUNT(&allowed) : get_nprocs();
  return std::max(1, std::min({cpus, cgroup_v1_cpus(), cgroup_v2_cpus()}));
}

bool has_arm_dot_product() {
#ifdef __aarch64__
  return (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0;
#else
  return false;
#endif
}

int thread_id() {
  return gettid();
}

}  // namespace ferrule::os

#endif
