#pragma once

#include <chrono>
#include <string_view>

#include "exec/program.h"

namespace ferrule {

// How a run's caller follows it. Both functions are called on the running thread.
class RunMonitor {
 public:
  using Clock = std::chrono::steady_clock;

  RunMonitor(bool may_stop, bool times_steps) : may_stop_(may_stop), times_steps_(times_steps) {}
  RunMonitor(const RunMonitor&) = delete;
  RunMonitor& operator=(const RunMonitor&) = delete;
  virtual ~RunMonitor() = default;

  bool may_stop() const { return may_stop_; }
  bool times_steps() const { return times_steps_; }

  // Called before each step, if may_stop(). It fails with ErrorCode::Cancelled to stop the run.
  virtual void check_stop() const = 0;
  // Called after each step, if times_steps().
  virtual void report(const Step& step, std::string_view kernel, Clock::time_point start,
                      Clock::duration duration) const = 0;

 private:
  bool may_stop_;
  bool times_steps_;
};

}  // namespace ferrule
