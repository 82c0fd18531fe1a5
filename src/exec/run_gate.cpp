#include "exec/run_gate.h"

#include <algorithm>
#include <condition_variable>
#include <cstdlib>
#include <mutex>

#include "base/memory.h"

namespace ferrule {
namespace {

using Clock = std::chrono::steady_clock;
using std::chrono::nanoseconds;

// Sleeping and waking take tens of microseconds, so shorter runs pass uncounted.
constexpr std::chrono::microseconds kShortestCounted{200};
// The bound on a wait, in multiples of the expected one. A run that was timed with workers takes longer without.
constexpr int kPatience = 4;
constexpr std::chrono::milliseconds kStopCheckPeriod{20};

}  // namespace

// One odd run moves it by a factor of two at most. Small changes are not stored, to keep the cache line shared.
void RunTimeEstimate::add(nanoseconds measured) {
  const std::int64_t old = get().count();
  const std::int64_t found = std::max<std::int64_t>(measured.count(), 1);
  if (std::abs(found - old) <= old / 4) return;
  nanoseconds_.store(old == 0 ? found : std::clamp(found, old / 2, old * 2), std::memory_order_relaxed);
}

// The mutex is taken only while some run has to wait.
class RunGate::Queue {
 public:
  alignas(kAlignment) std::atomic<int> running = 0;
  std::atomic<int> waiting = 0;

  explicit Queue(int cpus) : cpus_(cpus) {}

  void enter(nanoseconds expected, const FunctionRef<void()>* check_stop) {
    if (waiting == 0 && try_take_cpu()) return;
    const Clock::time_point deadline = Clock::now() + kPatience * expected * (running + waiting + 1) / cpus_;
    Waiter self;
    std::unique_lock lock(mutex_);
    append(self);
    admit_waiters();
    const auto is_admitted = [&] { return self.is_admitted; };
    for (Clock::time_point now = Clock::now(); now < deadline; now = Clock::now()) {
      const Clock::time_point until = check_stop != nullptr ? std::min(deadline, now + kStopCheckPeriod) : deadline;
      if (self.turn.wait_until(lock, until, is_admitted)) return;
      if (check_stop != nullptr) check_unlocked(*check_stop, self, lock);
    }
    if (self.is_admitted) return;
    remove(self);
    ++running;
  }

  void leave() {
    --running;
    if (waiting == 0) return;
    const std::scoped_lock lock(mutex_);
    admit_waiters();
  }

 private:
  // It lives on its thread's stack, so that waiting allocates nothing.
  struct Waiter {
    std::condition_variable turn;
    bool is_admitted = false;
    Waiter* previous = nullptr;
    Waiter* next = nullptr;
  };

  bool try_take_cpu() {
    for (int count = running; count < cpus_;) {
      if (running.compare_exchange_weak(count, count + 1)) return true;
    }
    return false;
  }

  void append(Waiter& waiter) {
    waiter.previous = last_;
    (last_ != nullptr ? last_->next : first_) = &waiter;
    last_ = &waiter;
    ++waiting;
  }

  void remove(const Waiter& waiter) {
    (waiter.previous != nullptr ? waiter.previous->next : first_) = waiter.next;
    (waiter.next != nullptr ? waiter.next->previous : last_) = waiter.previous;
    --waiting;
  }

  void admit_waiters() {
    while (first_ != nullptr && try_take_cpu()) {
      Waiter& waiter = *first_;
      remove(waiter);
      waiter.is_admitted = true;
      waiter.turn.notify_one();
    }
  }

  void check_unlocked(FunctionRef<void()> check_stop, Waiter& self, std::unique_lock<std::mutex>& lock) {
    lock.unlock();
    try {
      check_stop();
    } catch (...) {
      lock.lock();
      if (self.is_admitted) {
        --running;
        admit_waiters();
      } else {
        remove(self);
      }
      throw;
    }
    lock.lock();
  }

  int cpus_;
  std::mutex mutex_;
  Waiter* first_ = nullptr;
  Waiter* last_ = nullptr;
};

RunGate::RunGate(int cpus) : cpus_(cpus) {
  queue_.get(cpus_);
}

RunGate::~RunGate() = default;

int RunGate::running() const {
  const Queue* queue = queue_.find();
  return queue != nullptr ? queue->running.load(std::memory_order_relaxed) : 0;
}

int RunGate::waiting() const {
  const Queue* queue = queue_.find();
  return queue != nullptr ? queue->waiting.load(std::memory_order_relaxed) : 0;
}

RunGate::Pass::Pass(RunGate& gate, nanoseconds expected, const FunctionRef<void()>* check_stop) : gate_(gate) {
  if (expected.count() > 0 && expected < kShortestCounted) return;
  queue_ = &gate.queue_.get(gate.cpus_);
  queue_->enter(expected, check_stop);
}

// The queue is another if a callback of the run has called fork().
RunGate::Pass::~Pass() {
  if (queue_ != nullptr && queue_ == gate_.queue_.find()) queue_->leave();
}

}  // namespace ferrule
