#pragma once

#include <functional>
#include <vector>

#include "base/workers.h"
#include "exec/fork_local.h"
#include "exec/run_gate.h"

namespace ferrule {

// How a program wants a pool's threads made. Each part may be left out.
struct ThreadSetup {
  using Join = std::function<void()>;

  // Starts a thread that runs `body`, and gives what waits for its end. The threads then start with the pool.
  std::function<Join(std::function<void()> body)> start{};
  // The CPUs that each worker may use.
  std::vector<std::vector<int>> affinities{};
  // Wraps each job. It calls `run` with a task that calls the one it is given.
  std::function<void(std::int64_t tasks, Workers::Task task, FunctionRef<void(Workers::Task)> run)> around_job{};

  bool is_usual() const { return !start && affinities.empty() && !around_job; }
};

// `count - 1` worker threads, which start when they are first needed, and help any number of callers at once. A caller
// works on its own tasks too, so it never waits for a worker to become free.
class ThreadPool final : public Workers {
 public:
  // With a gate, which must outlive the pool, workers leave a CPU to each run that has passed it.
  explicit ThreadPool(int count, const RunGate* gate = nullptr, ThreadSetup setup = {});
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
  ThreadSetup setup_;
  // Taken when the pool is made, since the caller that starts the threads may have pinned itself by then.
  std::vector<int> affinity_;
  unsigned fork_generation_ = os::fork_generation();
  ForkLocal<Threads> threads_;
};

}  // namespace ferrule
