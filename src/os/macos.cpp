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

// The fastest kind of core only: a job would wait for its share on a slow one.
int usable_cpus() {
  return setting("hw.perflevel0.logicalcpu", setting("hw.logicalcpu", 1));
}

bool has_arm_dot_product() {
  return setting("hw.optional.arm.FEAT_DotProd", 0) != 0;
}

int thread_id() {
  std::uint64_t id = 0;
  pthread_threadid_np(nullptr, &id);
  return static_cast<int>(id);
}

}  // namespace ferrule::os

#endif
