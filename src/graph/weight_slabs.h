#pragma once

#include <cstddef>
#include <memory>
#include <mutex>

namespace ferrule {

// Lays weights one after another in large blocks of pages, so that a run reads them as one stream, from huge pages.
// A weight's pages go back to the system when it is freed, even while others in its block live on.
class WeightSlabs {
 public:
  // `expected_bytes` only sizes the blocks. With 0, each weight has one of its own.
  explicit WeightSlabs(std::size_t expected_bytes) : expected_bytes_(expected_bytes) {}

  // Zeroed, and aligned to kAlignment. It counts against no memory limit. Several threads may call it at once.
  std::shared_ptr<void> allocate(std::size_t bytes);

 private:
  std::mutex mutex_;
  std::size_t expected_bytes_;
  std::shared_ptr<std::byte> slab_;
  std::size_t slab_bytes_ = 0;
  std::size_t used_bytes_ = 0;
};

}  // namespace ferrule
