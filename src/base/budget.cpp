#include "base/budget.h"

#include "base/error.h"

namespace ferrule {
namespace {

thread_local const std::shared_ptr<MemoryBudget>* scoped_budget = nullptr;

}  // namespace

bool MemoryBudget::try_charge(std::size_t bytes) noexcept {
  for (std::size_t used = used_; bytes <= limit_ - used;) {
    if (used_.compare_exchange_weak(used, used + bytes)) return true;
  }
  return false;
}

void MemoryBudget::charge(std::size_t bytes) {
  if (try_charge(bytes)) return;
  if (reclaim_ && bytes <= limit_) {
    reclaim_();
    if (try_charge(bytes)) return;
  }
  fail(ErrorCode::LimitExceeded, "{} more bytes would pass the session's memory limit of {}, of which {} are in use",
       bytes, limit_, used_.load());
}

void MemoryBudget::add_array(const void* first, std::size_t bytes) {
  const std::scoped_lock lock(mutex_);
  arrays_.emplace(first, Array{static_cast<const std::byte*>(first) + bytes, 0});
}

void MemoryBudget::charge_element(const void* element, std::size_t bytes) {
  charge(bytes);
  const std::scoped_lock lock(mutex_);
  const auto after = arrays_.upper_bound(element);
  if (after == arrays_.begin() || !std::less<>()(element, std::prev(after)->second.end)) return refund(bytes);
  std::prev(after)->second.charged += bytes;
}

void MemoryBudget::remove_array(const void* first) noexcept {
  const std::scoped_lock lock(mutex_);
  if (const auto removed = arrays_.extract(first)) refund(removed.mapped().charged);
}

const std::shared_ptr<MemoryBudget>* BudgetScope::current() {
  return scoped_budget;
}

BudgetScope::BudgetScope(const std::shared_ptr<MemoryBudget>* budget) : outer_(std::exchange(scoped_budget, budget)) {}

BudgetScope::~BudgetScope() {
  scoped_budget = outer_;
}

std::shared_ptr<MemoryBudget> current_budget() {
  return scoped_budget != nullptr ? *scoped_budget : nullptr;
}

}  // namespace ferrule
