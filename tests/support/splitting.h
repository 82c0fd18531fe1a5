// Makes small test cases use several threads. Otherwise they stay under the thresholds for sharing work.
#pragma once

#include <future>
#include <vector>

#include "base/workers.h"

namespace ferrule::testing {

// While one exists, work is split however small it is.
class AlwaysSplit {
 public:
  AlwaysSplit() { Workers::always_split = true; }
  AlwaysSplit(const AlwaysSplit&) = delete;
  AlwaysSplit& operator=(const AlwaysSplit&) = delete;
  ~AlwaysSplit() { Workers::always_split = false; }
};

// Deals the tasks out to three threads in turn. In a pool, the caller may finish a small job before another thread
// wakes.
class ThreeThreads final : public Workers {
 public:
  int count() const override { return 3; }

  void run(std::int64_t tasks, Task task) override {
    if (tasks <= 1) return Workers::run(tasks, task);
    ++split_jobs_;
    const auto work = [&](int worker) {
      for (std::int64_t index = worker; index < tasks; index += count()) task(index, worker);
    };
    std::vector<std::future<void>> others;
    for (int worker = 1; worker < count(); ++worker) others.push_back(std::async(std::launch::async, work, worker));
    work(0);
    for (std::future<void>& other : others) other.get();
  }

  // How many jobs ran on more than one thread.
  int split_jobs() const { return split_jobs_; }

 private:
  std::atomic<int> split_jobs_ = 0;
};

}  // namespace ferrule::testing
