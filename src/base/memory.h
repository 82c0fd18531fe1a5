// Memory for tensors, weights and arenas.
#pragma once

#include <atomic>
#include <cstddef>
#include <memory>

namespace ferrule {

constexpr std::size_t kAlignment = 64;

// Uninitialised and aligned to kAlignment; never null. Freed buffers wait in a small process-wide pool, so a steady
// run gets its outputs without calling the system's allocator.
std::shared_ptr<void> allocate_buffer(std::size_t bytes);

// Gives the pool's waiting buffers back to the system.
void trim_buffer_pool() noexcept;

// A session's memory ceiling. A buffer counts against it from allocation until it is freed.
class MemoryBudget {
 public:
  explicit MemoryBudget(std::size_t limit) : limit_(limit) {}
  void charge(std::size_t bytes);
  void refund(std::size_t bytes) noexcept { used_ -= bytes; }

 private:
  std::size_t limit_;
  std::atomic<std::size_t> used_ = 0;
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

}  // namespace ferrule
