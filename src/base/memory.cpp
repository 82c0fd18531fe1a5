#include "base/memory.h"

#if __has_include(<sanitizer/asan_interface.h>)
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(start, size)
#define ASAN_UNPOISON_MEMORY_REGION(start, size)
#endif

#include <algorithm>
#include <array>
#include <bit>
#include <new>
#include <utility>

#include "base/brief_lock.h"
#include "base/error.h"
#include "os/system.h"

namespace ferrule {
namespace {

constexpr std::size_t kLargestPooled = std::size_t{16} << 20;
// From here up a buffer has pages of its own, which are huge where the system allows and go back to it when freed.
constexpr std::size_t kSmallestMapped = std::size_t{256} << 10;

// What happens to a buffer when its last owner lets go.
enum class Disposal : unsigned char {
  Free,
  Reuse,    // it waits in its pool
  Uncount,  // it is freed, and its pool stops counting it
};

// Lies in front of each buffer. It has room for shared_ptr's control block, which would otherwise be allocated.
struct alignas(kAlignment) Header {
  alignas(std::max_align_t) std::array<std::byte, 64> control_block;
  std::size_t capacity = 0;
  std::size_t charged = 0;
  std::shared_ptr<MemoryBudget> budget;
  std::shared_ptr<BufferPool::FreeLists> pool;
  Header* next = nullptr;
  Disposal disposal = Disposal::Free;
  bool is_mapped = false;

  void* buffer() { return this + 1; }
};

// Four sizes for each power of two, so that at most a fifth of a buffer is unused.
std::size_t pooled_capacity(std::size_t bytes) {
  const std::size_t step = std::max(kAlignment, std::bit_floor(bytes) / 4);
  return std::max(kAlignment, (bytes + step - 1) / step * step);
}

std::size_t size_class(std::size_t capacity) {
  const auto power = static_cast<std::size_t>(std::bit_width(capacity)) - 1;
  return power * 4 + ((capacity >> (power - 2)) & 3U);
}

Header* create(std::size_t capacity, bool is_mapped) {
  const std::size_t total = sizeof(Header) + capacity;
  auto* header = new (is_mapped ? os::map_pages(total) : ::operator new(total, std::align_val_t{kAlignment})) Header;
  header->capacity = capacity;
  header->is_mapped = is_mapped;
  return header;
}

// Frees a buffer, and those that follow it in a list.
void destroy(Header* header) noexcept {
  while (header != nullptr) {
    Header* const next = header->next;
    const std::size_t capacity = header->capacity;
    const bool is_mapped = header->is_mapped;
    ASAN_UNPOISON_MEMORY_REGION(header->buffer(), capacity);
    header->~Header();
    if (is_mapped) {
      os::unmap_pages(header, sizeof(Header) + capacity);
    } else {
      ::operator delete(header, std::align_val_t{kAlignment});
    }
    header = next;
  }
}

}  // namespace

// A list of waiting buffers for each size. What it drops, it returns, for the caller to free outside the lock.
class BufferPool::FreeLists {
 public:
  std::atomic<std::size_t> unpooled_bytes = 0;

  Header* take(std::size_t capacity) {
    const std::scoped_lock lock(mutex_);
    taken_in_run_ += capacity;
    const std::size_t index = size_class(capacity);
    Header* const header = waiting_[index];
    if (header == nullptr) {
      // One that was dropped is wanted after all, as a decoder's cache is in each step, so the pool was too small.
      if (dropped_[index] > 0) {
        --dropped_[index];
        extra_room_ += capacity;
      }
      return nullptr;
    }
    waiting_[index] = std::exchange(header->next, nullptr);
    waiting_bytes_ -= capacity;
    return header;
  }

  // A full pool starts afresh: what filled it may be sizes that are never asked for again.
  [[nodiscard]] Header* give(Header* header) noexcept {
    const std::scoped_lock lock(mutex_);
    if (is_closed_) return header;
    Header* dropped = nullptr;
    if (waiting_bytes_ + header->capacity > kInitialRoom + extra_room_) {
      dropped = drop_all();
      extra_room_ /= 2;
    }
    header->next = std::exchange(waiting_[size_class(header->capacity)], header);
    waiting_bytes_ += header->capacity;
    return dropped;
  }

  [[nodiscard]] Header* finish_run(std::size_t& kept_bytes) noexcept {
    constexpr std::size_t kAlwaysKept = std::size_t{4} << 20;
    constexpr int kSmallRunsBeforeEmptying = 16;
    const std::scoped_lock lock(mutex_);
    const bool is_small = waiting_bytes_ > kAlwaysKept && taken_in_run_ < waiting_bytes_ / 4;
    small_runs_ = is_small ? small_runs_ + 1 : 0;
    taken_in_run_ = 0;
    Header* dropped = nullptr;
    if (small_runs_ >= kSmallRunsBeforeEmptying) {
      dropped = drop_all();
      dropped_ = {};
      extra_room_ = 0;
    }
    kept_bytes = std::max(waiting_bytes_, extra_room_) + unpooled_bytes;
    return dropped;
  }

  [[nodiscard]] Header* close() noexcept {
    const std::scoped_lock lock(mutex_);
    is_closed_ = true;
    return drop_all();
  }

 private:
  static constexpr std::size_t kInitialRoom = std::size_t{32} << 20;
  static constexpr std::size_t kClasses = 4 * std::size_t{std::bit_width(kLargestPooled)};

  Header* drop_all() noexcept {
    Header* all = nullptr;
    for (std::size_t index = 0; index < kClasses; ++index) {
      for (; waiting_[index] != nullptr; ++dropped_[index]) {
        Header* const header = waiting_[index];
        waiting_[index] = std::exchange(header->next, all);
        all = header;
      }
    }
    waiting_bytes_ = 0;
    return all;
  }

  BriefMutex mutex_;
  std::array<Header*, kClasses> waiting_{};
  std::array<std::size_t, kClasses> dropped_{};
  std::size_t waiting_bytes_ = 0;
  std::size_t extra_room_ = 0;
  std::size_t taken_in_run_ = 0;
  int small_runs_ = 0;
  bool is_closed_ = false;
};

namespace {

thread_local const BufferPool* scoped_pool = nullptr;

void release(Header* header) noexcept {
  if (header->budget) std::exchange(header->budget, nullptr)->refund(header->charged);
  if (header->disposal == Disposal::Uncount) header->pool->unpooled_bytes -= header->capacity;
  if (header->disposal != Disposal::Reuse) return destroy(header);
  ASAN_POISON_MEMORY_REGION(header->buffer(), header->capacity);
  // Once the buffer is in the list, another thread may close the pool and free both.
  const std::shared_ptr<BufferPool::FreeLists> pool = header->pool;
  destroy(pool->give(header));
}

// Puts the control block in the header. Freeing it is the last thing that shared_ptr does, so that frees the buffer.
template <class T>
struct HeaderAllocator {
  using value_type = T;
  explicit HeaderAllocator(Header* owner) : header(owner) {}
  template <class U>
  explicit HeaderAllocator(const HeaderAllocator<U>& other) : header(other.header) {}

  T* allocate(std::size_t /*count*/) {
    static_assert(sizeof(T) <= sizeof(Header::control_block));
    return reinterpret_cast<T*>(header->control_block.data());
  }
  void deallocate(T* /*block*/, std::size_t /*count*/) noexcept { release(header); }
  bool operator==(const HeaderAllocator&) const = default;

  Header* header;
};

Header* obtain(std::size_t bytes, bool is_reusable) {
  const BufferPool* pool = scoped_pool;
  if (pool == nullptr || !pool->lists()) {
    // The heap is the pool of a caller that makes an input for each run.
    const bool prefers_heap = pool == nullptr && is_reusable;
    return create(std::max(bytes, kAlignment), bytes >= kSmallestMapped && !prefers_heap);
  }
  const std::size_t capacity = is_reusable ? pooled_capacity(bytes) : std::max(bytes, kAlignment);
  if (Header* waiting = is_reusable ? pool->lists()->take(capacity) : nullptr) return waiting;
  Header* header = create(capacity, capacity >= kSmallestMapped);
  header->pool = pool->lists();
  header->disposal = is_reusable ? Disposal::Reuse : Disposal::Free;
  return header;
}

std::shared_ptr<void> allocate(std::size_t bytes, bool is_pooled) {
  // The system may promise more than it has, and then kill the process when the pages are touched.
  if (bytes > kLargestPooled && bytes > os::system_memory()) {
    fail(ErrorCode::LimitExceeded, "cannot allocate {} bytes: the system has {}", bytes, os::system_memory());
  }
  // A tiny buffer costs what its header does, which matters in a sequence of millions.
  const std::size_t charged = std::max(bytes, sizeof(Header) + kAlignment);
  std::shared_ptr<MemoryBudget> budget = current_budget();
  if (budget) budget->charge(charged);
  Header* header = nullptr;
  try {
    header = obtain(bytes, is_pooled && bytes <= kLargestPooled);
  } catch (...) {
    if (budget) budget->refund(charged);
    throw;
  }
  if (!is_pooled && header->pool) {
    header->disposal = Disposal::Uncount;
    header->pool->unpooled_bytes += header->capacity;
  }
  header->budget = std::move(budget);
  header->charged = charged;
  ASAN_POISON_MEMORY_REGION(header->buffer(), header->capacity);
  ASAN_UNPOISON_MEMORY_REGION(header->buffer(), bytes);
  return {header->buffer(), [](void*) {}, HeaderAllocator<std::byte>(header)};
}

}  // namespace

std::shared_ptr<void> allocate_buffer(std::size_t bytes) {
  return allocate(bytes, true);
}

std::shared_ptr<void> allocate_unpooled(std::size_t bytes) {
  return allocate(bytes, false);
}

BufferPool::BufferPool() : lists_(std::make_shared<FreeLists>()) {}

BufferPool::~BufferPool() {
  if (lists_) destroy(lists_->close());
}

const BufferPool& BufferPool::none() {
  static const BufferPool pool(nullptr);
  return pool;
}

std::size_t BufferPool::finish_run() noexcept {
  std::size_t kept_bytes = 0;
  destroy(lists_->finish_run(kept_bytes));
  return kept_bytes;
}

PoolScope::PoolScope(const BufferPool* pool) : outer_(std::exchange(scoped_pool, pool)) {}

const BufferPool* PoolScope::current() {
  return scoped_pool;
}

PoolScope::~PoolScope() {
  scoped_pool = outer_;
}

}  // namespace ferrule
