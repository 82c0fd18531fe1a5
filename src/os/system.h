// What ferrule asks of the operating system, besides files and the console. Each system has one source in this folder,
// and posix.cpp has what Linux, macOS and the web share.
#pragma once

#include <cstddef>
#include <ctime>
#include <optional>
#include <vector>

namespace ferrule::os {

// Zeroed pages, huge ones where the system allows. Throws std::bad_alloc.
void* map_pages(std::size_t bytes);
void unmap_pages(void* pages, std::size_t bytes) noexcept;
// Gives back the memory of the whole pages in a part of a mapping, which is never used again.
void discard_pages(void* first, std::size_t bytes) noexcept;

// Bytes of memory and swap.
std::size_t system_memory();

// The most that this program has had resident.
std::optional<std::size_t> peak_memory();

// Gives the free pages of the C library's heap back to the system, where that library does not do so itself.
void trim_heap() noexcept;

struct CpuCounts {
  // What the process's affinity and its cgroup's quota allow.
  int usable = 1;
  // The same, but at least what the affinity allowed at start-up: a program may have pinned a thread to each.
  int for_callers = 1;
};
CpuCounts cpu_counts();
inline int usable_cpus() {
  return cpu_counts().usable;
}

// The affinity of the process: that of its main thread and of the caller together. Empty on systems where a new thread
// does not inherit its creator's.
std::vector<int> process_affinity();
// An empty list changes nothing.
void set_thread_affinity(const std::vector<int>& cpus) noexcept;

// In bytes, as one core sees them. These defaults stand where the system does not tell.
struct CacheSizes {
  std::size_t l1_data = std::size_t{32} << 10;
  std::size_t l2 = std::size_t{1} << 20;
  std::size_t l3 = std::size_t{8} << 20;  // usually shared between cores
};
CacheSizes cache_sizes();

// On Arm only the system can tell these. Other processors have none of them.
struct ArmFeatures {
  bool dot_product = false;
  bool i8mm = false;
  bool bfloat16 = false;
};
ArmFeatures arm_features();

// Asks for the use of Intel's matrix unit, for the whole process. Without that leave its instructions fault.
bool request_amx();

// Calls `before` ahead of each fork(), and `after` in both processes.
bool around_fork(void (*before)(), void (*after)());

// Changes in the child of a fork(), where the parent's threads do not exist.
unsigned fork_generation();

int process_id();
int thread_id();

std::tm local_time(std::time_t time);

}  // namespace ferrule::os
