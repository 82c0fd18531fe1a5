// Memory for tensors, weights and arenas.
#pragma once

#include <cstddef>
#include <memory>

#include "base/budget.h"

namespace ferrule {

constexpr std::size_t kAlignment = 64;

// Uninitialised and aligned to kAlignment; never null. It counts against this thread's budget, and comes from this
// thread's BufferPool, where there are such.
std::shared_ptr<void> allocate_buffer(std::size_t bytes);

// The same for memory that its owner reuses itself, such as an arena. Freeing it gives it back to the system.
std::shared_ptr<void> allocate_unpooled(std::size_t bytes);

// Keeps freed buffers for reuse, so that a steady run gets its outputs without calling the system's allocator. A buffer
// goes back to the pool that it came from, whichever thread frees it, and may outlive that pool.
class BufferPool {
 public:
  BufferPool();
  ~BufferPool();
  BufferPool(const BufferPool&) = delete;
  BufferPool& operator=(const BufferPool&) = delete;

  // A pool that keeps nothing, and whose large buffers bypass the C library's heap. Loading uses it, so that what it
  // frees goes back to the system at once.
  static const BufferPool& none();

  // Empties the pool once several runs in a row have used little of it. Gives the bytes that it and its unpooled
  // buffers keep between runs.
  std::size_t finish_run() noexcept;

  class FreeLists;
  const std::shared_ptr<FreeLists>& lists() const { return lists_; }

 private:
  explicit BufferPool(std::nullptr_t) {}
  std::shared_ptr<FreeLists> lists_;
};

// While it lives, this thread's buffers come from `pool`. With null, they come from the C library's heap.
class PoolScope {
 public:
  explicit PoolScope(const BufferPool* pool);
  static const BufferPool* current();
  ~PoolScope();
  PoolScope(const PoolScope&) = delete;
  PoolScope& operator=(const PoolScope&) = delete;

 private:
  const BufferPool* outer_;
};

}  // namespace ferrule
