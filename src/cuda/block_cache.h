#pragma once

#include <mutex>
#include <set>

#include "base/function_ref.h"
#include "cuda/driver.h"

namespace ferrule::cuda {

// Keeps freed device memory, since the driver takes long over each allocation. All of it is used in one stream's order,
// so a block may be given out again while its last kernel is still queued.
class BlockCache {
 public:
  struct Block {
    size_t bytes = 0;
    driver::Address address = 0;

    auto operator<=>(const Block&) const = default;
  };

  explicit BlockCache(size_t limit) : limit_(limit) {}

  // These two need the device's context. `wait` must finish the stream's work.
  Block take(size_t bytes, FunctionRef<void()> wait);
  void free_spare_blocks(FunctionRef<void()> wait);

  void give_back(const Block& block) noexcept;

 private:
  size_t limit_;
  std::recursive_mutex mutex_;
  // Runs that take the lowest address first get the same ones each time, and so can be replayed.
  std::set<Block> spare_;
  size_t spare_bytes_ = 0;
  size_t used_bytes_ = 0;
  size_t peak_bytes_ = 0;
};

}  // namespace ferrule::cuda
