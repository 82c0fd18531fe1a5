// Counting memory against a ceiling.
#pragma once

#include <atomic>
#include <cstddef>
#include <functional>
#include <map>
#include <memory>
#include <utility>

#include "base/brief_lock.h"

namespace ferrule {

// A memory ceiling. A buffer counts against it from allocation until it is freed.
class MemoryBudget {
 public:
  explicit MemoryBudget(std::size_t limit) : limit_(limit) {}

  // Fails with LimitExceeded if the bytes do not fit.
  void charge(std::size_t bytes);
  void refund(std::size_t bytes) noexcept { used_ -= bytes; }

  // Called before a charge fails, to free memory that is only kept for later. Set it before threads share the budget.
  void set_reclaimer(std::function<void()> reclaim) { reclaim_ = std::move(reclaim); }

  // For arrays whose elements own more memory, as strings own their text. What is charged to an element is refunded
  // when its array is removed. An element outside these arrays is not charged.
  void add_array(const void* first, std::size_t bytes);
  void charge_element(const void* element, std::size_t bytes);
  void remove_array(const void* first) noexcept;

 private:
  struct Array {
    const void* end;
    std::size_t charged;
  };
  bool try_charge(std::size_t bytes) noexcept;

  std::size_t limit_;
  std::atomic<std::size_t> used_ = 0;
  std::function<void()> reclaim_;
  BriefMutex mutex_;
  std::map<const void*, Array> arrays_;
};

// While it lives, this thread's buffers count against `budget`, which may be null and must outlive the scope.
class BudgetScope {
 public:
  explicit BudgetScope(const std::shared_ptr<MemoryBudget>& budget) : BudgetScope(&budget) {}
  // Joins another thread's scope.
  explicit BudgetScope(const std::shared_ptr<MemoryBudget>* budget);
  static const std::shared_ptr<MemoryBudget>* current();
  ~BudgetScope();
  BudgetScope(const BudgetScope&) = delete;
  BudgetScope& operator=(const BudgetScope&) = delete;

 private:
  const std::shared_ptr<MemoryBudget>* outer_;
};

// This thread's budget, or null.
std::shared_ptr<MemoryBudget> current_budget();

// Makes a standard container count against the budget of the thread that made it.
template <class T>
struct BudgetAllocator {
  using value_type = T;

  BudgetAllocator() = default;
  template <class U>
  BudgetAllocator(const BudgetAllocator<U>& other) : budget(other.budget) {}  // NOLINT(google-explicit-constructor)
  // Moving copies, as allocators must.
  BudgetAllocator(const BudgetAllocator&) = default;
  BudgetAllocator& operator=(const BudgetAllocator&) = default;
  ~BudgetAllocator() = default;

  T* allocate(std::size_t count) {
    if (budget) budget->charge(count * sizeof(T));
    try {
      return std::allocator<T>().allocate(count);
    } catch (...) {
      if (budget) budget->refund(count * sizeof(T));
      throw;
    }
  }
  void deallocate(T* memory, std::size_t count) noexcept {
    std::allocator<T>().deallocate(memory, count);
    if (budget) budget->refund(count * sizeof(T));
  }
  bool operator==(const BudgetAllocator&) const = default;

  std::shared_ptr<MemoryBudget> budget = current_budget();
};

}  // namespace ferrule
