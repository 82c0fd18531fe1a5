#ifdef __EMSCRIPTEN__

#include <emscripten/heap.h>
#include <pthread.h>

#include <cstdlib>
#include <cstring>
#include <new>

#include "os/heap.h"
#include "os/system.h"

namespace ferrule::os {

// There is one heap, which never shrinks.
void* map_pages(std::size_t bytes) {
  void* pages = allocate_aligned(bytes, 4096);
  if (pages == nullptr) throw std::bad_alloc();
  return std::memset(pages, 0, bytes);
}

void unmap_pages(void* pages, std::size_t /*bytes*/) noexcept {
  free_aligned(pages);
}

void discard_pages(void* /*first*/, std::size_t /*bytes*/) noexcept {}

void trim_heap() noexcept {}

std::size_t system_memory() {
  return emscripten_get_heap_max();
}

std::optional<std::size_t> peak_memory() {
  return emscripten_get_heap_size();
}

// The page says how many threads it has started.
CpuCounts cpu_counts() {
  return {};
}

std::vector<int> process_affinity() {
  return {};
}

void set_thread_affinity(const std::vector<int>& /*cpus*/) noexcept {}

CacheSizes cache_sizes() {
  return {.l2 = std::size_t{512} << 10};
}

ArmFeatures arm_features() {
  return {};
}

bool request_amx() {
  return false;
}

int thread_id() {
  return static_cast<int>(pthread_self());
}

}  // namespace ferrule::os

#endif
