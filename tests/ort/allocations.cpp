#include "allocations.h"

#include <malloc.h>
#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstddef>
#include <cstdlib>
#include <new>

namespace allocations {
namespace {

constexpr std::int64_t kNever = INT64_MAX;
std::atomic<std::int64_t> blocks = 0;
std::atomic<std::int64_t> bytes = 0;
std::atomic<std::int64_t> countdown = kNever;

bool fails_now() {
  return countdown-- == 0;
}

void* allocate(std::size_t size, std::align_val_t alignment = std::align_val_t{alignof(std::max_align_t)}) noexcept {
  void* memory = nullptr;
  const std::size_t boundary = std::max(static_cast<std::size_t>(alignment), sizeof(void*));
  if (posix_memalign(&memory, boundary, std::max<std::size_t>(size, 1)) != 0) return nullptr;
  ++blocks;
  bytes += static_cast<std::int64_t>(malloc_usable_size(memory));
  return memory;
}

template <class... Alignment>
void* allocate_or_throw(std::size_t size, Alignment... alignment) {
  void* memory = fails_now() ? nullptr : allocate(size, alignment...);
  if (memory == nullptr) throw std::bad_alloc();
  return memory;
}

void release(void* memory) noexcept {
  if (memory == nullptr) return;
  --blocks;
  bytes -= static_cast<std::int64_t>(malloc_usable_size(memory));
  std::free(memory);
}

}  // namespace

std::int64_t live_blocks() {
  return blocks;
}

std::int64_t live_bytes() {
  return bytes;
}

void fail_after(std::int64_t count) {
  countdown = count;
}

bool stop_failing() {
  return countdown.exchange(kNever) < 0;
}

}  // namespace allocations

// clang-format off
// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
void* operator new(std::size_t size) { return allocations::allocate_or_throw(size); }
void* operator new(std::size_t size, std::align_val_t to) { return allocations::allocate_or_throw(size, to); }
// Whoever asks in this way does without, so its failure would be no error.
void* operator new(std::size_t size, const std::nothrow_t&) noexcept { return allocations::allocate(size); }
void operator delete(void* memory) noexcept { allocations::release(memory); }
void operator delete(void* memory, std::size_t) noexcept { allocations::release(memory); }
void operator delete(void* memory, std::align_val_t) noexcept { allocations::release(memory); }
void operator delete(void* memory, std::size_t, std::align_val_t) noexcept { allocations::release(memory); }
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
// clang-format on

extern "C" void* __real_mmap(void* address, std::size_t size, int protection, int flags, int file, off_t offset);

extern "C" void* __wrap_mmap(void* address, std::size_t size, int protection, int flags, int file, off_t offset) {
  if (!allocations::fails_now()) return __real_mmap(address, size, protection, flags, file, offset);
  errno = ENOMEM;
  return MAP_FAILED;
}
