#include "ort/run_queue.h"

#include <algorithm>
#include <iterator>
#include <thread>
#include <vector>

#include "os/system.h"

namespace ferrule::ort {

void RunQueue::add(std::function<void()> job) {
  // Destroyed after the lock, since a job may hold the last reference to a session.
  std::vector<std::function<void()>> parents_jobs;
  const std::scoped_lock lock(mutex_);
  if (most_threads_ == 0 || fork_generation_ != os::fork_generation()) {
    // The child of a fork() has none of its parent's threads, and must not answer its parent's calls.
    parents_jobs.assign(std::make_move_iterator(jobs_.begin()), std::make_move_iterator(jobs_.end()));
    jobs_.clear();
    threads_ = 0;
    fork_generation_ = os::fork_generation();
    // At least two, so that a callback can wait for a run that it starts.
    most_threads_ = std::max(2, os::usable_cpus());
  }
  if (threads_ < most_threads_) {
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
