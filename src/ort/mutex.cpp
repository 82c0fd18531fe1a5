#include "ort/mutex.h"

#include <array>
#include <atomic>
#include <thread>

#include "os/system.h"

namespace ferrule::ort {
namespace {

// Counts threads that hold a Mutex or wait for one. There are many counters, so that threads seldom share a cache line.
struct alignas(64) Counter {
  std::atomic<int> threads = 0;
};
constinit std::array<Counter, 128> counters{};
constinit std::atomic<unsigned> next_counter = 0;
constinit std::atomic<int> pending_forks = 0;
constinit std::atomic<bool> has_fork_handlers = false;

struct ThreadState {
  Counter* counter = nullptr;
  int locks = 0;
  int process_before_fork = 0;
};
constinit thread_local ThreadState this_thread;

// What the calling thread adds to a counter.
int own_share(const Counter& counter) {
  return &counter == this_thread.counter && this_thread.locks > 0 ? 1 : 0;
}

void before_fork() {
  this_thread.process_before_fork = os::process_id();
  ++pending_forks;
  for (const Counter& counter : counters) {
    while (counter.threads > own_share(counter)) std::this_thread::yield();
  }
}

void after_fork() {
  if (os::process_id() == this_thread.process_before_fork) {
    --pending_forks;
    return;
  }
  // The parent's other threads may have been forking too, or backing off in enter().
  pending_forks = 0;
  for (Counter& counter : counters) counter.threads = own_share(counter);
}

// Work under a Mutex may take the engine's locks, so before_fork must run ahead of the engine's own handlers. Handlers
// run in reverse order, which is why these are added at first use and not at start-up. Adding them twice is harmless.
void add_fork_handlers() {
  if (!has_fork_handlers && os::around_fork(before_fork, after_fork)) has_fork_handlers = true;
}

void enter(ThreadState& thread) {
  if (thread.counter == nullptr) {
    add_fork_handlers();
    thread.counter = &counters[next_counter++ % counters.size()];
  }
  for (++thread.counter->threads; pending_forks > 0; ++thread.counter->threads) {
    --thread.counter->threads;
    while (pending_forks > 0) std::this_thread::yield();
  }
}

}  // namespace

void Mutex::lock() {
  ThreadState& thread = this_thread;
  if (thread.locks == 0) enter(thread);
  ++thread.locks;
  mutex_.lock();
}

void Mutex::unlock() noexcept {
  mutex_.unlock();
  ThreadState& thread = this_thread;
  if (--thread.locks == 0) --thread.counter->threads;
}

}  // namespace ferrule::ort
