#include "base/system.h"

#include <pthread.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <fstream>
#include <limits>
#include <new>
#include <string>

namespace ferrule {
namespace {

constexpr std::size_t kHugePage = std::size_t{2} << 20;
constexpr int kNoQuota = std::numeric_limits<int>::max();

std::size_t whole_pages(std::size_t bytes) {
  static const auto page = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
  return (bytes + page - 1) / page * page;
}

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

void* map_pages(std::size_t bytes) {
  bytes = whole_pages(bytes);
  // Only aligned ranges get huge pages, so map more and trim both ends.
  const std::size_t slack = bytes >= kHugePage ? kHugePage : 0;
  void* mapped = mmap(nullptr, bytes + slack, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapped == MAP_FAILED) throw std::bad_alloc();
  if (slack == 0) return mapped;
  const std::size_t lead = (kHugePage - reinterpret_cast<std::uintptr_t>(mapped) % kHugePage) % kHugePage;
  std::byte* pages = static_cast<std::byte*>(mapped) + lead;
  if (lead > 0) munmap(mapped, lead);
  munmap(pages + bytes, slack - lead);
  madvise(pages, bytes, MADV_HUGEPAGE);
  return pages;
}

void unmap_pages(void* pages, std::size_t bytes) noexcept {
  munmap(pages, whole_pages(bytes));
}

std::size_t system_memory() {
  static const std::size_t bytes = [] {
    struct sysinfo info{};
    if (sysinfo(&info) != 0) return std::numeric_limits<std::size_t>::max() / 2;
    return std::size_t{(info.totalram + info.totalswap) * info.mem_unit};
  }();
  return bytes;
}

int usable_cpus() {
  cpu_set_t allowed;
  const int cpus = sched_getaffinity(0, sizeof(allowed), &allowed) == 0 ? CPU_COUNT(&allowed) : get_nprocs();
  return std::max(1, std::min({cpus, cgroup_v1_cpus(), cgroup_v2_cpus()}));
}

unsigned fork_generation() {
  static std::atomic<unsigned> generation = 0;
  [[maybe_unused]] static const int registered = pthread_atfork(nullptr, nullptr, [] { ++generation; });
  return generation.load(std::memory_order_relaxed);
}

}  // namespace ferrule
