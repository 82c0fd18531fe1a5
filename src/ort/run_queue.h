#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <mutex>

namespace ferrule::ort {

// A session's asynchronous runs. Threads start when there is work and end when there is none. Nothing joins them, so a
// callback may release its own session.
class RunQueue : public std::enable_shared_from_this<RunQueue> {
 public:
  // `job` does not throw. If this throws, the job never runs.
  void add(std::function<void()> job);

 private:
  void work();

  std::mutex mutex_;
  std::deque<std::function<void()>> jobs_;
  unsigned threads_ = 0;
};

}  // namespace ferrule::ort
