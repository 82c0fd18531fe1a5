#pragma once

#include <vector>

#include "base/workers.h"
#include "exec/fork_local.h"
#include "exec/run_gate.h"

namespace ferrule {

// `count - 1` worker threads, which start when they are first needed, and help any number of callers at once. A caller
// works on its own tasks too, so it never waits for a worker to become free.
class ThreadPool final : public Workers {
 public:
  // With a gate, which must outlive the pool, workers leave a CPU to each run that has passed it.
  explicit ThreadPool(int count, const RunGate* gate = nullptr);
  ~ThreadPool() override;

  int count() const override { return count_; }
  void run(std::int64_t tasks, Task task) override;

  // The workers that are at work or spinning.
  int awake_workers() const;

 private:
  class Threads;
  // How many workers may be awake now.
  int allowed_workers() const;

  int count_;
  const RunGate* gate_;
  // Taken when the pool is made, since the caller that starts the threads may have pinned itself by then.
  std::vector<int> affinity_;
  unsigned fork_generation_ = os::fork_generation();
  ForkLocal<Threads> threads_;
};

}  // namespace ferrule
