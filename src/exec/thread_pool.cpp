#include "exec/thread_pool.h"

#include <chrono>
#include <exception>
#include <memory>
#include <system_error>
#include <thread>
#include <utility>
#include <vector>

#include "base/memory.h"
#include "os/system.h"

namespace ferrule {
namespace {

// Long enough to bridge the serial steps of a run, and short enough that an idle session uses no CPU.
constexpr std::chrono::microseconds kSpinTime{200};

void relax(unsigned spins) {
  // On a crowded machine the thread that this one waits for may need its core.
  if (spins % 256 == 255) std::this_thread::yield();
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

}  // namespace

class ThreadPool::Crew {
 public:
  const unsigned generation = os::fork_generation();

  explicit Crew(int count) : ranges_(static_cast<size_t>(count)) {}

  ~Crew() {
    is_closing_ = true;
    ++job_number_;
    job_number_.notify_all();
    for (std::thread& thread : threads_) thread.join();
  }

  // False if another caller has the crew.
  bool try_run(std::int64_t tasks, Task task) {
    if (is_busy_.exchange(true, std::memory_order_acquire)) return false;
    if (!has_started_) start_threads();
    const auto count = static_cast<std::int64_t>(ranges_.size());
    for (std::int64_t worker = 0; worker < count; ++worker) {
      ranges_[worker].next.store(tasks * worker / count, std::memory_order_relaxed);
      ranges_[worker].end = tasks * (worker + 1) / count;
    }
    task_ = &task;
    budget_ = BudgetScope::current();
    is_open_ = true;
    ++job_number_;
    if (sleepers_ > 0) job_number_.notify_all();
    work(0);
    // Only threads that joined in are waited for: one that is still waking finds the job closed.
    is_open_ = false;
    for (unsigned spins = 0; joined_ > 0; ++spins) relax(spins);

    const std::exception_ptr error = std::exchange(error_, nullptr);
    has_failed_.store(false, std::memory_order_relaxed);
    is_busy_.store(false, std::memory_order_release);
    if (error) std::rethrow_exception(error);
    return true;
  }

 private:
  struct alignas(kAlignment) Range {
    std::atomic<std::int64_t> next = 0;
    std::int64_t end = 0;
  };

  void start_threads() noexcept {
    has_started_ = true;
    try {
      while (threads_.size() + 1 < ranges_.size()) {
        threads_.emplace_back(&Crew::serve, this, static_cast<int>(threads_.size()) + 1);
      }
    } catch (const std::bad_alloc&) {
      // This job fails, as after any other failed allocation, and the next one tries again.
      has_started_ = false;
      has_failed_ = true;
      error_ = std::current_exception();
    } catch (const std::exception&) {
      // The ranges of threads that the system refused are taken by the others.
    }
  }

  void work(int worker) noexcept {
    for (size_t step = 0; step < ranges_.size(); ++step) {
      Range& range = ranges_[(static_cast<size_t>(worker) + step) % ranges_.size()];
      while (!has_failed_.load(std::memory_order_relaxed)) {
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

  void await_job_after(unsigned seen) {
    const auto deadline = std::chrono::steady_clock::now() + kSpinTime;
    for (unsigned spins = 0; job_number_ == seen; ++spins) {
      relax(spins);
      if (spins % 64 != 63 || std::chrono::steady_clock::now() < deadline) continue;
      ++sleepers_;
      job_number_.wait(seen);
      --sleepers_;
    }
  }

  void serve(int worker) {
    for (unsigned seen = 0;;) {
      await_job_after(seen);
      seen = job_number_;
      if (is_closing_) return;
      ++joined_;
      if (is_open_) {
        const BudgetScope scope(budget_);
        work(worker);
      }
      --joined_;
    }
  }

  std::vector<Range> ranges_;
  std::vector<std::thread> threads_;
  bool has_started_ = false;
  const Task* task_ = nullptr;
  const std::shared_ptr<MemoryBudget>* budget_ = nullptr;
  std::exception_ptr error_;
  std::atomic<bool> has_failed_ = false;
  std::atomic<bool> is_busy_ = false;

  alignas(kAlignment) std::atomic<unsigned> job_number_ = 0;
  std::atomic<bool> is_open_ = false;
  std::atomic<bool> is_closing_ = false;
  std::atomic<int> joined_ = 0;
  std::atomic<int> sleepers_ = 0;
};

// A crew from before a fork has no threads to join, so it is left as it is.
ThreadPool::~ThreadPool() {
  const Crew* crew = crew_;
  if (crew != nullptr && crew->generation == os::fork_generation()) delete crew;
}

ThreadPool::Crew& ThreadPool::crew() {
  Crew* crew = crew_;
  if (crew != nullptr && crew->generation == os::fork_generation()) return *crew;
  auto fresh = std::make_unique<Crew>(count_);
  return crew_.compare_exchange_strong(crew, fresh.get()) ? *fresh.release() : *crew;
}

void ThreadPool::run(std::int64_t tasks, Task task) {
  if (tasks <= 1 || count_ == 1 || !crew().try_run(tasks, task)) Workers::run(tasks, task);
}

}  // namespace ferrule
