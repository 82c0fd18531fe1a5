#ifdef __linux__

#include <dlfcn.h>
#include <malloc.h>
#include <sched.h>
#include <sys/auxv.h>
#include <sys/syscall.h>
#include <sys/sysinfo.h>
#include <unistd.h>
#include <unwind.h>

#include <algorithm>
#include <cstdint>
#include <fstream>
#include <limits>
#include <string>

#include "os/cgroup.h"
#include "os/system.h"

namespace ferrule::os {
namespace {

// As ferrule/error.h does for this library's own unwinder, for the one that the program may share with others.
[[gnu::constructor]] void prepare_shared_unwinder() {
  const _Unwind_Trace_Fn stop = [](_Unwind_Context* /*frame*/, void* /*unused*/) { return _URC_END_OF_STACK; };
  if (void* shared = dlsym(RTLD_DEFAULT, "_Unwind_Backtrace"))
    reinterpret_cast<decltype(&_Unwind_Backtrace)>(shared)(stop, nullptr);
}

// Empty on a machine with more CPUs than a cpu_set_t holds.
cpu_set_t allowed_cpus() {
  cpu_set_t both{};
  for (const pid_t thread : {getpid(), pid_t{0}}) {
    if (cpu_set_t one{}; sched_getaffinity(thread, sizeof(one), &one) == 0) CPU_OR(&both, &both, &one);
  }
  return both;
}

int count_allowed_cpus() {
  const cpu_set_t allowed = allowed_cpus();
  return CPU_COUNT(&allowed) > 0 ? CPU_COUNT(&allowed) : std::max(1, get_nprocs());
}

const int cpus_at_start = count_allowed_cpus();

// The size of the first CPU's data cache at that level, or 0.
std::size_t cache_size_in_sysfs(int level) {
  for (int index = 0;; ++index) {
    const std::string folder = "/sys/devices/system/cpu/cpu0/cache/index" + std::to_string(index);
    int found_level = 0;
    if (!(std::ifstream(folder + "/level") >> found_level)) return 0;
    std::string type;
    std::size_t kibibytes = 0;
    std::ifstream(folder + "/type") >> type;
    std::ifstream(folder + "/size") >> kibibytes;
    if (found_level == level && type != "Instruction") return kibibytes * 1024;
  }
}

// glibc asks an x86 processor itself. Elsewhere only the kernel knows.
std::size_t cache_size(int level, std::size_t otherwise) {
#ifdef _SC_LEVEL1_DCACHE_SIZE
  const int name = level == 1 ? _SC_LEVEL1_DCACHE_SIZE : level == 2 ? _SC_LEVEL2_CACHE_SIZE : _SC_LEVEL3_CACHE_SIZE;
  if (const long bytes = sysconf(name); bytes > 0) return static_cast<std::size_t>(bytes);
#endif
  const std::size_t bytes = cache_size_in_sysfs(level);
  return bytes > 0 ? bytes : otherwise;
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

void trim_heap() noexcept {
#ifdef __GLIBC__
  malloc_trim(0);
#endif
}

CpuCounts cpu_counts() {
  const int allowed = count_allowed_cpus();
  const int quota = cgroup_cpu_quota().value_or(std::numeric_limits<int>::max());
  return {std::min(allowed, quota), std::min(std::max(allowed, cpus_at_start), quota)};
}

std::vector<int> process_affinity() {
  const cpu_set_t allowed = allowed_cpus();
  std::vector<int> cpus;
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (CPU_ISSET(cpu, &allowed)) cpus.push_back(cpu);
  }
  return cpus;
}

void set_thread_affinity(const std::vector<int>& cpus) noexcept {
  cpu_set_t allowed{};
  for (const int cpu : cpus) CPU_SET(cpu, &allowed);
  if (!cpus.empty()) sched_setaffinity(0, sizeof(allowed), &allowed);
}

CacheSizes cache_sizes() {
  constexpr CacheSizes kUsual;
  static const CacheSizes sizes{cache_size(1, kUsual.l1_data), cache_size(2, kUsual.l2), cache_size(3, kUsual.l3)};
  return sizes;
}

ArmFeatures arm_features() {
#ifdef __aarch64__
  // The headers of glibc 2.28 do not have these two.
  constexpr unsigned long kI8mm = 1UL << 13U;
  constexpr unsigned long kBFloat16 = 1UL << 14U;
  const auto more = getauxval(AT_HWCAP2);
  return {(getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0, (more & kI8mm) != 0, (more & kBFloat16) != 0};
#else
  return {};
#endif
}

bool request_amx() {
#ifdef __x86_64__
  // ARCH_REQ_XCOMP_PERM and XFEATURE_XTILEDATA, which headers before Linux 5.16 lack.
  constexpr int kRequestPermission = 0x1023;
  constexpr int kTileData = 18;
  return syscall(SYS_arch_prctl, kRequestPermission, kTileData) == 0;
#else
  return false;
#endif
}

int thread_id() {
  return static_cast<int>(syscall(SYS_gettid));
}

}  // namespace ferrule::os

#endif
