#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>

#include "base/function_ref.h"

namespace ferrule {

// The threads that a kernel may use. This base class is the caller alone.
class Workers {
 public:
  // `worker` is below count(), and no two tasks that run at once share one.
  using Task = FunctionRef<void(std::int64_t task, int worker)>;

  Workers() = default;
  Workers(const Workers&) = delete;
  Workers& operator=(const Workers&) = delete;
  virtual ~Workers() = default;

  // For tests: while this is set, work is split however small it is, so that small cases reach the parallel code.
  static inline std::atomic<bool> always_split = false;

  virtual int count() const { return 1; }

  // Runs tasks [0, tasks) in any order. If any throw, one of the exceptions is thrown here once all have stopped.
  virtual void run(std::int64_t tasks, Task task) {
    for (std::int64_t index = 0; index < tasks; ++index) task(index, 0);
  }

  // Calls body(first, last, worker) on ranges that cover [0, items). `cost` is an item's rough count of operations;
  // work that is too small to pay for waking a thread stays with the caller.
  void for_ranges(std::int64_t items, double cost, FunctionRef<void(std::int64_t, std::int64_t, int)> body) {
    constexpr double kCostOfATask = 16384;
    if (items <= 0) return;
    if (always_split.load(std::memory_order_relaxed)) cost = kCostOfATask;
    const auto most = static_cast<double>(std::min<std::int64_t>(items, count() > 1 ? 4 * count() : 1));
    const auto tasks = static_cast<std::int64_t>(std::min(most, static_cast<double>(items) * cost / kCostOfATask));
    if (tasks <= 1) return body(0, items, 0);
    run(tasks, [&](std::int64_t task, int worker) { body(items * task / tasks, items * (task + 1) / tasks, worker); });
  }
};

}  // namespace ferrule
