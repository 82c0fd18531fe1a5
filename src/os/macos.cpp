#ifdef __APPLE__

#include <pthread.h>
#include <sys/resource.h>
#include <sys/sysctl.h>

#include <cstdint>
#include <limits>

#include "os/system.h"

namespace ferrule::os {
namespace {

template <class T>
T setting(const char* name, T otherwise) {
  T value{};
  std::size_t size = sizeof(value);
  return sysctlbyname(name, &value, &size, nullptr, 0) == 0 ? value : otherwise;
}

}  // namespace

// Swap grows on demand there, so it has no size to add.
std::size_t system_memory() {
  static const auto bytes = setting("hw.memsize", std::numeric_limits<std::size_t>::max() / 2);
  return bytes;
}

std::optional<std::size_t> peak_memory() {
  rusage usage{};
  if (getrusage(RUSAGE_SELF, &usage) != 0) return std::nullopt;
  return static_cast<std::size_t>(usage.ru_maxrss);
}

// The heap there returns free pages by itself.
void trim_heap() noexcept {}

// Workers take the fastest kind of core only: a job would wait for its share on a slow one.
CpuCounts cpu_counts() {
  const int all = setting("hw.logicalcpu", 1);
  return {setting("hw.perflevel0.logicalcpu", all), all};
}

std::vector<int> process_affinity() {
  return {};
}

void set_thread_affinity(const std::vector<int>& /*cpus*/) noexcept {}

CacheSizes cache_sizes() {
  // Some of these settings have 32 bits, and so fill the low half.
  const auto size = [](const char* of_fastest_core, const char* of_any, std::size_t otherwise) {
    const auto bytes = setting(of_fastest_core, setting(of_any, std::size_t{0}));
    return bytes > 0 ? bytes : otherwise;
  };
  constexpr CacheSizes kUsual;
  return {size("hw.perflevel0.l1dcachesize", "hw.l1dcachesize", kUsual.l1_data),
          size("hw.perflevel0.l2cachesize", "hw.l2cachesize", kUsual.l2),
          size("hw.perflevel0.l3cachesize", "hw.l3cachesize", kUsual.l3)};
}

ArmFeatures arm_features() {
  return {setting("hw.optional.arm.FEAT_DotProd", 0) != 0, setting("hw.optional.arm.FEAT_I8MM", 0) != 0,
          setting("hw.optional.arm.FEAT_BF16", 0) != 0};
}

bool request_amx() {
  return false;
}

int thread_id() {
  std::uint64_t id = 0;
  pthread_threadid_np(nullptr, &id);
  return static_cast<int>(id);
}

}  // namespace ferrule::os

#endif
