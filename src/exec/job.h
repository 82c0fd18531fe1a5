#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <exception>
#include <memory>
#include <vector>

#include "base/memory.h"
#include "base/workers.h"
#include "os/float_mode.h"

namespace ferrule {

// One turn of a spin-wait.
void spin_pause(unsigned spins);

// One parallel loop at a time, which a caller runs and workers join. Each thread starts on a range of the tasks that is
// its own in every loop, so that its data stays in its cache, and then steals from the others' ranges.
class alignas(kAlignment) Job {
 public:
  explicit Job(int threads) : ranges_(static_cast<size_t>(threads)) {}

  // The caller's side, in this order. Up to `helpers` workers may join.
  bool try_claim() { return !is_claimed_.load(std::memory_order_relaxed) && !is_claimed_.exchange(true); }
  void open(std::int64_t tasks, const Workers::Task& task, int helpers);
  // Works until no task is left, waits for the helpers, gives up the claim, and throws what any task threw.
  void finish();

  // A worker's side. False if no more helpers are wanted.
  bool try_help(int worker) noexcept;

  // The helpers that are at work or still wanted.
  int demand() const {
    const std::uint64_t helpers = helpers_;
    return std::max(vacancies(helpers), 0) + static_cast<int>(helpers & kAtWork);
  }

 private:
  struct alignas(kAlignment) Range {
    std::atomic<std::int64_t> next = 0;
    std::int64_t end = 0;
  };
  // `helpers_` has two counts, so that one addition changes both: those at work in its low half, and the vacancies in
  // its high half. Workers that come too late take the vacancies below zero.
  static constexpr std::uint64_t kAtWork = 0xFFFFFFFF;
  static constexpr std::uint64_t kOneVacancy = kAtWork + 1;
  static int vacancies(std::uint64_t helpers) { return static_cast<std::int32_t>(helpers >> 32U); }

  void close_vacancies() noexcept;
  void work(int worker) noexcept;

  // Idle workers spin on this cache line.
  std::atomic<std::uint64_t> helpers_ = 0;

  alignas(kAlignment) std::atomic<bool> is_claimed_ = false;
  std::atomic<bool> has_failed_ = false;
  // The rest is set before a vacancy opens. Helpers work with the caller's budget, buffers and floating-point mode.
  const Workers::Task* task_ = nullptr;
  const std::shared_ptr<MemoryBudget>* budget_ = nullptr;
  const BufferPool* pool_ = nullptr;
  os::FloatMode float_mode_ = 0;
  size_t range_count_ = 0;
  std::vector<Range> ranges_;
  std::exception_ptr error_;
};

}  // namespace ferrule
