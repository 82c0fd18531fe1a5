#include "graph/weight_slabs.h"

#include <algorithm>

#include "base/error.h"
#include "base/memory.h"
#include "os/system.h"

namespace ferrule {
namespace {

constexpr std::size_t kSmallestSlab = std::size_t{64} << 10;
constexpr std::size_t kLargestSlab = std::size_t{64} << 20;

std::shared_ptr<std::byte> map_slab(std::size_t bytes) {
  // The system may promise more than it has, and then kill the process when the pages are touched.
  if (bytes > os::system_memory()) {
    fail(ErrorCode::LimitExceeded, "cannot allocate {} bytes: the system has {}", bytes, os::system_memory());
  }
  return {static_cast<std::byte*>(os::map_pages(bytes)), [bytes](std::byte* pages) { os::unmap_pages(pages, bytes); }};
}

}  // namespace

std::shared_ptr<void> WeightSlabs::allocate(std::size_t bytes) {
  bytes = std::max(kAlignment, (bytes + kAlignment - 1) / kAlignment * kAlignment);
  const std::lock_guard lock(mutex_);
  if (bytes > slab_bytes_ - used_bytes_) {
    // The unused end of a slab may lie in a huge page, and so be resident.
    if (slab_) os::discard_pages(slab_.get() + used_bytes_, slab_bytes_ - used_bytes_);
    const std::size_t size = std::max(bytes, std::clamp(expected_bytes_, kSmallestSlab, kLargestSlab));
    slab_ = map_slab(size);
    slab_bytes_ = size;
    used_bytes_ = 0;
  }
  expected_bytes_ -= std::min(bytes, expected_bytes_);
  used_bytes_ += bytes;
  return {slab_.get() + used_bytes_ - bytes, [slab = slab_, bytes](void* memory) { os::discard_pages(memory, bytes); }};
}

}  // namespace ferrule
