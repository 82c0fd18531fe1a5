// What ferrule asks of the operating system, besides files.
#pragma once

#include <cstddef>

namespace ferrule {

// Zeroed pages, huge ones where the system allows. Throws std::bad_alloc.
void* map_pages(std::size_t bytes);
void unmap_pages(void* pages, std::size_t bytes) noexcept;

// Bytes of memory and swap.
std::size_t system_memory();

// The CPUs that this process may use, given its affinity and its cgroup's quota.
int usable_cpus();

// Changes in the child of a fork(), where the parent's threads do not exist.
unsigned fork_generation();

}  // namespace ferrule
