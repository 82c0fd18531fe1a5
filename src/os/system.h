// What ferrule asks of the operating system, besides files and the console. Each system has one source in this folder,
// and posix.cpp has what Linux and macOS share.
#pragma once

#include <cstddef>
#include <ctime>
#include <optional>

namespace ferrule::os {

// Zeroed pages, huge ones where the system allows. Throws std::bad_alloc.
void* map_pages(std::size_t bytes);
void unmap_pages(void* pages, std::size_t bytes) noexcept;

// Bytes of memory and swap.
std::size_t system_memory();

// The most that this program has had resident.
std::optional<std::size_t> peak_memory();

// The CPUs that this process may use, given its affinity and its cgroup's quota.
int usable_cpus();

// Whether this is an Arm processor with SDOT, which only the system can tell.
bool has_arm_dot_product();

// Calls `before` ahead of each fork(), and `after` in both processes.
bool around_fork(void (*before)(), void (*after)());

// Changes in the child of a fork(), where the parent's threads do not exist.
unsigned fork_generation();

int process_id();
int thread_id();

std::tm local_time(std::time_t time);

}  // namespace ferrule::os
