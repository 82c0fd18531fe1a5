#pragma once

#include <deque>
#include <functional>
#include <memory>

#include "ort/mutex.h"

namespace ferrule::ort {

// A session's asynchronous runs. Threads start when there is work and end when there is none. Nothing joins them, so a
// callback may release its own session.
class RunQueue : public std::enable_shared_from_this<RunQueue> {
 public:
  // `job` does not throw. If this throws, the job never runs.
  void add(std::function<void()> job);

 private:
  void work();

  Mutex mutex_;
  std::deque<std::function<void()>> jobs_;
  int threads_ = 0;
  int most_threads_ = 0;  // 0 until the first job
  unsigned fork_generation_ = 0;
};

}  // namespace ferrule::ort
