#include "base/memory.h"

#if __has_include(<sanitizer/asan_interface.h>)
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(start, size)
#define ASAN_UNPOISON_MEMORY_REGION(start, size)
#endif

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
constexpr std::size_t kSmallestPool = std::size_t{32} << 20;
// From here up a buffer has pages of its own, which are huge where the system allows and go back to it when freed.
constexpr std::size_t kSmallestMapped = std::size_t{256} << 10;

// Lies in front of each buffer. It has room for shared_ptr's control block, which would otherwise be allocated.
struct alignas(kAlignment) Header {
  alignas(std::max_align_t) std::array<std::byte, 64> control_block;
  std::size_t capacity = 0;
  std::size_t charged = 0;
  std::shared_ptr<MemoryBudget> budget;
  Header* next = nullptr;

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

Header* create(std::size_t capacity) {
  const std::size_t total = sizeof(Header) + capacity;
  void* memory =
      capacity >= kSmallestMapped ? os::map_pages(total) : ::operator new(total, std::align_val_t{kAlignment});
  auto* header = new (memory) Header;
  header->capacity = capacity;
  return header;
}

void destroy(Header* header) noexcept {
  const std::size_t capacity = header->capacity;
  ASAN_UNPOISON_MEMORY_REGION(header->buffer(), capacity);
  header->~Header();
  if (capacity >= kSmallestMapped) {
    os::unmap_pages(header, sizeof(Header) + capacity);
  } else {
    ::operator delete(header, std::align_val_t{kAlignment});
  }
}

class Pool {
 public:
  Header* take(std::size_t capacity) {
    const BriefLock lock;
    const std::size_t index = size_class(capacity);
    Header*& first = waiting_[index];
    if (first == nullptr) {
      // One that was dropped is wanted after all, as a decoder's cache is in each step, so the pool was too small.
      if (dropped_[index] > 0) {
        --dropped_[index];
        extra_bytes_ += capacity;
      }
      return nullptr;
    }
    bytes_ -= capacity;
    return std::exchange(first, first->next);
  }

  // A full pool starts afresh: what filled it may be sizes that are never asked for again.
  void give(Header* header) noexcept {
    const BriefLock lock;
    if (bytes_ + header->capacity > kSmallestPool + extra_bytes_) {
      destroy_all();
      extra_bytes_ /= 2;
    }
    header->next = std::exchange(waiting_[size_class(header->capacity)], header);
    bytes_ += header->capacity;
  }

  void trim() noexcept {
    const BriefLock lock;
    destroy_all();
    dropped_ = {};
    extra_bytes_ = 0;
  }

 private:
  void destroy_all() noexcept {
    for (std::size_t index = 0; index < kClasses; ++index) {
      for (Header*& first = waiting_[index]; first != nullptr; ++dropped_[index])
        destroy(std::exchange(first, first->next));
    }
    bytes_ = 0;
  }

  static constexpr std::size_t kClasses = 4 * std::size_t{std::bit_width(kLargestPooled)};
  std::array<Header*, kClasses> waiting_{};
  std::array<std::size_t, kClasses> dropped_{};
  std::size_t bytes_ = 0;
  std::size_t extra_bytes_ = 0;
};

// It has no destructor, so tensors may be freed while the process exits.
constinit Pool pool;
thread_local const std::shared_ptr<MemoryBudget>* current_budget = nullptr;

void release(Header* header) noexcept {
  if (header->budget) std::exchange(header->budget, nullptr)->refund(header->charged);
  if (header->capacity > kLargestPooled) return destroy(header);
  ASAN_POISON_MEMORY_REGION(header->buffer(), header->capacity);
  pool.give(header);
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

}  // namespace

std::shared_ptr<void> allocate_buffer(std::size_t bytes) {
  // The system may promise more than it has, and then kill the process when the pages are touched.
  if (bytes > kLargestPooled && bytes > os::system_memory()) {
    fail(ErrorCode::LimitExceeded, "cannot allocate {} bytes: the system has {}", bytes, os::system_memory());
  }
  const std::shared_ptr<MemoryBudget> budget = current_budget != nullptr ? *current_budget : nullptr;
  if (budget) budget->charge(bytes);
  const std::size_t capacity = bytes <= kLargestPooled ? pooled_capacity(bytes) : bytes;
  Header* header = bytes <= kLargestPooled ? pool.take(capacity) : nullptr;
  try {
    if (header == nullptr) header = create(capacity);
  } catch (...) {
    if (budget) budget->refund(bytes);
    throw;
  }
  header->budget = budget;
  header->charged = bytes;
  ASAN_POISON_MEMORY_REGION(header->buffer(), capacity);
  ASAN_UNPOISON_MEMORY_REGION(header->buffer(), bytes);
  return {header->buffer(), [](void*) {}, HeaderAllocator<std::byte>(header)};
}

void trim_buffer_pool() noexcept {
  pool.trim();
}

void MemoryBudget::charge(std::size_t bytes) {
  const std::size_t before = used_.fetch_add(bytes);
  if (before + bytes <= limit_) return;
  refund(bytes);
  fail(ErrorCode::LimitExceeded, "{} more bytes would pass the session's memory limit of {}, of which {} are in use",
       bytes, limit_, before);
}

const std::shared_ptr<MemoryBudget>* BudgetScope::current() {
  return current_budget;
}

BudgetScope::BudgetScope(const std::shared_ptr<MemoryBudget>* budget) : outer_(std::exchange(current_budget, budget)) {}

BudgetScope::~BudgetScope() {
  current_budget = outer_;
}

}  // namespace ferrule
