#pragma once

#include <atomic>

#include "base/workers.h"

namespace ferrule {

// The caller and `count - 1` threads, which start when they are first needed. Each takes its own range of the tasks
// and then helps with the others'. A caller that finds the pool busy with another run works alone.
class ThreadPool final : public Workers {
 public:
  explicit ThreadPool(int count) : count_(count) {}
  ~ThreadPool() override;

  int count() const override { return count_; }
  void run(std::int64_t tasks, Task task) override;

 private:
  class Crew;
  Crew& crew();

  int count_;
  std::atomic<Crew*> crew_ = nullptr;
};

}  // namespace ferrule
