#include "exec/job.h"

#include <thread>
#include <utility>

namespace ferrule {

void spin_pause(unsigned spins) {
  // On a crowded machine the thread that this one waits for may need its core.
  if (spins % 256 == 255) std::this_thread::yield();
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

void Job::open(std::int64_t tasks, const Workers::Task& task, int helpers) {
  const std::int64_t count = helpers + 1;
  for (std::int64_t index = 0; index < count; ++index) {
    ranges_[index].next.store(tasks * index / count, std::memory_order_relaxed);
    ranges_[index].end = tasks * (index + 1) / count;
  }
  range_count_ = static_cast<size_t>(count);
  task_ = &task;
  budget_ = BudgetScope::current();
  pool_ = PoolScope::current();
  float_mode_ = os::float_mode();
  const std::uint64_t wanted = static_cast<std::uint64_t>(helpers) * kOneVacancy;
  for (std::uint64_t old = 0; !helpers_.compare_exchange_weak(old, wanted | (old & kAtWork));) {
  }
}

void Job::close_vacancies() noexcept {
  if (vacancies(helpers_) > 0) helpers_ &= kAtWork;
}

void Job::finish() {
  work(0);
  // Only workers that joined are waited for: one that is still waking finds no vacancy.
  close_vacancies();
  for (unsigned spins = 0; (helpers_ & kAtWork) != 0; ++spins) spin_pause(spins);

  const std::exception_ptr error = std::exchange(error_, nullptr);
  has_failed_.store(false, std::memory_order_relaxed);
  is_claimed_.store(false, std::memory_order_release);
  if (error) std::rethrow_exception(error);
}

bool Job::try_help(int worker) noexcept {
  if (vacancies(helpers_.load(std::memory_order_relaxed)) <= 0) return false;
  // Not a compare-and-swap, which dozens of workers would each have to retry.
  const bool has_joined = vacancies(helpers_.fetch_sub(kOneVacancy - 1)) > 0;
  if (has_joined) {
    const BudgetScope budget(budget_);
    const PoolScope pool(pool_);
    const os::FloatModeScope mode(float_mode_);
    work(worker);
    // No task is left, so more helpers would be of no use.
    close_vacancies();
  }
  --helpers_;
  return has_joined;
}

void Job::work(int worker) noexcept {
  for (size_t step = 0; step < range_count_; ++step) {
    Range& range = ranges_[(static_cast<size_t>(worker) + step) % range_count_];
    // Reading first saves a write to each range that is used up.
    while (range.next.load(std::memory_order_relaxed) < range.end && !has_failed_.load(std::memory_order_relaxed)) {
      const std::int64_t index = range.next.fetch_add(1, std::memory_order_relaxed);
      if (index >= range.end) break;
      try {
        (*task_)(index, worker);
      } catch (...) {
        if (!has_failed_.exchange(true)) error_ = std::current_exception();
      }
    }
  }
}

}  // namespace ferrule
