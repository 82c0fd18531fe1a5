#include "cuda/block_cache.h"

#include <bit>

#include "base/error.h"
#include "cuda/gpu.h"

namespace ferrule::cuda {
namespace {

// At most an eighth more, so that a tensor that grows a little with each run finds its old block.
size_t size_class(size_t bytes) {
  const size_t step = std::max<size_t>(std::bit_floor(bytes) / 8, 1);
  return std::max({(bytes + step - 1) / step * step, bytes, size_t{1}});
}

}  // namespace

BlockCache::Block BlockCache::take(size_t bytes, FunctionRef<void()> wait) {
  const std::scoped_lock lock(mutex_);
  Block block{size_class(bytes)};
  if (const auto found = spare_.lower_bound(block); found != spare_.end() && found->bytes == block.bytes) {
    block = spare_.extract(found).value();
    spare_bytes_ -= block.bytes;
  } else {
    if (block.bytes > limit_ - used_bytes_) {
      fail(ErrorCode::LimitExceeded, "{} more bytes on the GPU would pass gpu_mem_limit, which is {} with {} in use",
           block.bytes, limit_, used_bytes_);
    }
    if (spare_bytes_ > std::min(peak_bytes_, limit_ - used_bytes_ - block.bytes)) free_spare_blocks(wait);
    int result = calls().cuMemAlloc_v2(&block.address, block.bytes);
    if (result == driver::kOutOfMemory && !spare_.empty()) {
      free_spare_blocks(wait);
      result = calls().cuMemAlloc_v2(&block.address, block.bytes);
    }
    if (result != 0) check(result, format_text("allocate {} bytes", block.bytes));
  }
  used_bytes_ += block.bytes;
  peak_bytes_ = std::max(peak_bytes_, used_bytes_);
  return block;
}

void BlockCache::free_spare_blocks(FunctionRef<void()> wait) {
  const std::scoped_lock lock(mutex_);
  wait();
  for (const Block& block : spare_) calls().cuMemFree_v2(block.address);
  spare_.clear();
  spare_bytes_ = 0;
}

void BlockCache::give_back(const Block& block) noexcept {
  const std::scoped_lock lock(mutex_);
  try {
    spare_.insert(block);
  } catch (const std::bad_alloc&) {
    return;  // It stays counted as used.
  }
  used_bytes_ -= block.bytes;
  spare_bytes_ += block.bytes;
}

}  // namespace ferrule::cuda
