#include "ort/run_queue.h"

#include <algorithm>
#include <thread>

namespace ferrule::ort {

void RunQueue::add(std::function<void()> job) {
  // At least two, so that a callback can wait for a run that it starts.
  static const unsigned most_threads = std::max(2U, std::thread::hardware_concurrency());
  const std::scoped_lock lock(mutex_);
  if (threads_ < most_threads) {
    std::thread([self = shared_from_this()] { self->work(); }).detach();
    ++threads_;
  }
  jobs_.push_back(std::move(job));
}

void RunQueue::work() {
  while (true) {
    std::function<void()> job;
    {
      const std::scoped_lock lock(mutex_);
      if (jobs_.empty()) {
        --threads_;
        return;
      }
      job = std::move(jobs_.front());
      jobs_.pop_front();
    }
    job();
  }
}

}  // namespace ferrule::ort
