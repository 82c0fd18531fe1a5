#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>

#include "base/function_ref.h"
#include "exec/fork_local.h"

namespace ferrule {

// How long one model's runs take lately. Zero until one has finished.
class RunTimeEstimate {
 public:
  std::chrono::nanoseconds get() const {
    return std::chrono::nanoseconds(nanoseconds_.load(std::memory_order_relaxed));
  }
  void add(std::chrono::nanoseconds measured);

 private:
  std::atomic<std::int64_t> nanoseconds_ = 0;
};

// Admission control: one run for each CPU goes ahead, and the others sleep until their turn, first come first served.
// The system would time-slice them instead, which makes some wait far longer than others and all share the caches.
//
// The wait has a bound, of a few times what time-slicing would have cost the run. So a short run is not stuck behind
// long ones, and a run that blocks, or starts another from a callback, cannot cause a deadlock.
class RunGate {
  class Queue;

 public:
  explicit RunGate(int cpus);
  ~RunGate();
  RunGate(const RunGate&) = delete;
  RunGate& operator=(const RunGate&) = delete;

  int cpus() const { return cpus_; }
  // The runs that hold a Pass.
  int running() const;
  int waiting() const;

  // Making one waits for a turn, which lasts as long as it lives.
  class Pass {
   public:
    // `expected` is the run's own time. `check_stop`, if any, is called now and then while waiting, and may throw.
    Pass(RunGate& gate, std::chrono::nanoseconds expected, const FunctionRef<void()>* check_stop = nullptr);
    ~Pass();
    Pass(const Pass&) = delete;
    Pass& operator=(const Pass&) = delete;

   private:
    RunGate& gate_;
    Queue* queue_ = nullptr;  // null for a run that is too short to count
  };

 private:
  int cpus_;
  ForkLocal<Queue> queue_;
};

}  // namespace ferrule
