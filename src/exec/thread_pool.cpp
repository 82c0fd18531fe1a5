#include "exec/thread_pool.h"

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <system_error>
#include <thread>
#include <utility>

#include "exec/job.h"
#include "os/system.h"

namespace ferrule {
namespace {

// Long enough to bridge the serial steps of a run, and short enough that an idle session uses no CPU.
constexpr std::chrono::microseconds kSpinTime{200};
// Callers beyond this many work alone.
constexpr int kMostJobs = 64;
// A thread wakes this many, which wake more in turn, so that no caller makes dozens of system calls.
constexpr int kWakesPerThread = 2;

}  // namespace

// Callers open jobs, and workers that are awake look for a vacancy in one. Sleeping and waking only affect speed: a
// job that no worker joins is finished by its caller.
class ThreadPool::Threads {
 public:
  explicit Threads(const ThreadPool* pool)
      : pool_(*pool),
        // The child of a fork() may have been given other CPUs.
        affinity_(pool->fork_generation_ == os::fork_generation() ? pool->affinity_ : os::process_affinity()),
        workers_(static_cast<size_t>(pool->count_ - 1)) {
    for (int index = 0; index < std::min(pool_.count_, kMostJobs); ++index) {
      jobs_.push_back(std::make_unique<Job>(pool_.count_));
    }
    try {
      for (size_t index = 0; index < workers_.size(); ++index) {
        workers_[index].start(pool_.setup_, [this, index] { serve(static_cast<int>(index) + 1); });
        workers_[index].is_asleep = true;
      }
    } catch (const std::system_error&) {
      // The others do the work of threads that the system refused.
    } catch (...) {
      stop();
      throw;
    }
  }

  ~Threads() { stop(); }
  Threads(const Threads&) = delete;
  Threads& operator=(const Threads&) = delete;

  int awake() const { return awake_; }

  // False if every job is taken.
  bool try_run(std::int64_t tasks, const Task& task, int helpers) {
    for (size_t index = 0; index < jobs_.size(); ++index) {
      Job& job = *jobs_[index];
      if (!job.try_claim()) continue;
      for (size_t used = jobs_used_; used <= index && !jobs_used_.compare_exchange_weak(used, index + 1);) {
      }
      job.open(tasks, task, helpers);
      wake_workers();
      job.finish();
      return true;
    }
    return false;
  }

 private:
  struct alignas(kAlignment) Worker {
    std::thread thread;
    ThreadSetup::Join join;  // for a thread that the program made
    // Whoever clears this owes the worker a wake-up.
    std::atomic<bool> is_asleep = false;
    std::mutex mutex;
    std::condition_variable condition;
    bool has_wake_up = false;

    void start(const ThreadSetup& setup, std::function<void()> body) {
      if (setup.start) {
        join = setup.start(std::move(body));
      } else {
        thread = std::thread(std::move(body));
      }
    }

    void wake() {
      if (const std::scoped_lock lock(mutex); std::exchange(has_wake_up, true)) return;
      condition.notify_one();
    }
    void await_wake_up() {
      std::unique_lock lock(mutex);
      while (!std::exchange(has_wake_up, false)) condition.wait(lock);
    }
  };

  void stop() noexcept {
    is_stopping_ = true;
    for (Worker& worker : workers_) worker.wake();
    for (Worker& worker : workers_) {
      if (worker.thread.joinable()) worker.thread.join();
      if (worker.join) worker.join();
    }
  }

  // Wakes workers until the open jobs have enough. The first ones are preferred, so that the last stay asleep.
  void wake_workers() {
    const int allowed = pool_.allowed_workers();
    if (awake_ >= allowed) return;
    int demand = 0;
    for (size_t index = 0; index < jobs_used_; ++index) demand += jobs_[index]->demand();
    for (int woken = 0, awake = awake_; woken < kWakesPerThread && awake < std::min(allowed, demand);) {
      if (!awake_.compare_exchange_weak(awake, awake + 1)) continue;
      const auto sleeper = std::ranges::find_if(
          workers_, [](Worker& worker) { return worker.is_asleep && worker.is_asleep.exchange(false); });
      if (sleeper == workers_.end()) {
        --awake_;
        return;
      }
      sleeper->wake();
      ++woken;
      ++awake;
    }
  }

  // Workers start at different jobs, so that several runs share them.
  bool help_once(int number) {
    const size_t used = jobs_used_;
    for (size_t step = 0; step < used; ++step) {
      if (jobs_[(static_cast<size_t>(number) + step) % used]->try_help(number)) return true;
    }
    return false;
  }

  // Stops counting as awake if runs need the CPU.
  bool gives_way() {
    int awake = awake_;
    return awake > pool_.allowed_workers() && awake_.compare_exchange_strong(awake, awake - 1);
  }

  // Helps until nothing has come for kSpinTime, and then no longer counts as awake.
  void stay_awake(int number) {
    std::chrono::steady_clock::time_point deadline;
    for (unsigned spins = 0; !is_stopping_; ++spins) {
      if (spins % 64 == 0) {
        if (gives_way()) return;
        const auto now = std::chrono::steady_clock::now();
        if (spins == 0) deadline = now + kSpinTime;
        if (now > deadline) break;
      }
      if (help_once(number)) {
        spins = ~0U;
      } else {
        spin_pause(spins);
      }
    }
    --awake_;
  }

  void serve(int number) {
    const std::vector<std::vector<int>>& chosen = pool_.setup_.affinities;
    os::set_thread_affinity(number <= std::ssize(chosen) ? chosen[static_cast<size_t>(number) - 1] : affinity_);
    Worker& self = workers_[static_cast<size_t>(number) - 1];
    while (!is_stopping_) {
      self.await_wake_up();
      if (is_stopping_) return;
      wake_workers();
      stay_awake(number);
      self.is_asleep = true;
      // A job that opened just now may have counted on this worker.
      wake_workers();
    }
  }

  const ThreadPool& pool_;
  const std::vector<int> affinity_;
  std::vector<Worker> workers_;
  std::vector<std::unique_ptr<Job>> jobs_;
  // The most that were ever open at once. Workers look at no others.
  std::atomic<size_t> jobs_used_ = 0;
  std::atomic<bool> is_stopping_ = false;
  alignas(kAlignment) std::atomic<int> awake_ = 0;
};

ThreadPool::ThreadPool(int count, const RunGate* gate, ThreadSetup setup)
    : count_(count),
      gate_(gate),
      setup_(std::move(setup)),
      affinity_(count > 1 ? os::process_affinity() : std::vector<int>()) {
  if (setup_.start) threads_.get(this);
}

ThreadPool::~ThreadPool() = default;

int ThreadPool::awake_workers() const {
  const Threads* threads = threads_.find();
  return threads != nullptr ? threads->awake() : 0;
}

// A pool with more threads than there are CPUs was asked for as such, and so uses them.
int ThreadPool::allowed_workers() const {
  if (gate_ == nullptr) return count_ - 1;
  return std::clamp(std::max(count_, gate_->cpus()) - gate_->running(), 0, count_ - 1);
}

void ThreadPool::run(std::int64_t tasks, Task task) {
  const auto helpers =
      tasks > 1 && count_ > 1 ? static_cast<int>(std::min<std::int64_t>(tasks - 1, allowed_workers())) : 0;
  if (helpers == 0) return Workers::run(tasks, task);
  const auto share = [&](Task each) {
    if (!threads_.get(this).try_run(tasks, each, helpers)) Workers::run(tasks, each);
  };
  return setup_.around_job ? setup_.around_job(tasks, task, share) : share(task);
}

}  // namespace ferrule
