// The thread pool and the run gate on their own.
#include <gtest/gtest.h>
#include <sched.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <limits>
#include <thread>

#include "base/error.h"
#include "base/memory.h"
#include "exec/thread_pool.h"
#include "os/float_mode.h"

namespace ferrule::testing {
namespace {

using namespace std::chrono_literals;

// The time-out only ends a hang.
bool eventually(FunctionRef<bool()> holds) {
  const auto deadline = std::chrono::steady_clock::now() + 60s;
  while (!holds()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(200us);
  }
  return true;
}

// Runs `tasks` tasks, and tells whether each ran once, with no worker number in use twice at a time.
bool runs_each_once(ThreadPool& pool, int64_t tasks) {
  std::vector<int> runs(tasks);
  std::vector<std::atomic<bool>> is_working(pool.count());
  std::atomic<bool> is_shared = false;
  pool.run(tasks, [&](int64_t task, int worker) {
    if (is_working.at(worker).exchange(true)) is_shared = true;
    ++runs.at(task);
    if (task % 16 == 0) std::this_thread::yield();
    is_working[worker] = false;
  });
  return !is_shared && std::ranges::count(runs, 1) == tasks;
}

// Calls `body` on that many threads at once: no task ends until all have begun.
void run_together(ThreadPool& pool, int threads, FunctionRef<void(int worker)> body) {
  std::atomic<int> begun = 0;
  pool.run(threads, [&](int64_t /*task*/, int worker) {
    ++begun;
    ASSERT_TRUE(eventually([&] { return begun == threads; }));
    body(worker);
  });
}

class Pools : public ::testing::TestWithParam<int> {};
INSTANTIATE_TEST_SUITE_P(Threads, Pools, ::testing::Values(3, 64));

TEST_P(Pools, ServeManyCallersAtOnce) {
  RunGate gate(4);
  ThreadPool pool(GetParam(), &gate);
  std::vector<std::jthread> callers;
  for (int caller = 0; caller < 8; ++caller) {
    callers.emplace_back([&] {
      for (int64_t round = 0; round < 100; ++round) {
        const RunGate::Pass pass(gate, 1ms);
        ASSERT_TRUE(runs_each_once(pool, round * 7 % 200));
      }
    });
  }
}

TEST_P(Pools, UseEveryThread) {
  ThreadPool pool(GetParam());
  std::vector<int> seen(GetParam());
  run_together(pool, GetParam(), [&](int worker) { ++seen.at(worker); });
  EXPECT_EQ(seen, std::vector(GetParam(), 1));
}

TEST_P(Pools, PassOnAnExceptionAndStayUsable) {
  ThreadPool pool(GetParam());
  EXPECT_THROW(pool.run(500, [](int64_t task, int) { require(task % 37 != 36, "no"); }), ModelError);
  EXPECT_TRUE(runs_each_once(pool, 500));
}

TEST(Pool, HelpsTwoRunsAtOnce) {
  ThreadPool pool(3);
  std::atomic<int> begun = 0;
  const auto run = [&] {
    run_together(pool, 2, [&](int /*worker*/) {
      ++begun;
      EXPECT_TRUE(eventually([&] { return begun == 4; }));
    });
  };
  const std::jthread other(run);
  run();
}

TEST(Pool, WakesOnlyTheWorkersThatItNeeds) {
  ThreadPool pool(64);
  run_together(pool, 3, [&](int worker) {
    EXPECT_LT(worker, 3);
    EXPECT_LE(pool.awake_workers(), 2);
  });
  EXPECT_TRUE(eventually([&] { return pool.awake_workers() == 0; }));
}

TEST(Pool, LeavesTheCpusToRuns) {
  RunGate gate(2);
  ThreadPool pool(2, &gate);
  const RunGate::Pass first(gate, 1ms);
  {
    const RunGate::Pass second(gate, 1ms);
    pool.run(100, [&](int64_t, int) { EXPECT_EQ(pool.awake_workers(), 0); });
  }
  run_together(pool, 2, [](int /*worker*/) {});
}

TEST(Pool, WorkersTakeEachJobsFloatMode) {
  ThreadPool pool(4);
  for (const bool flushes : {true, false, true, false}) {
    const os::FloatModeScope scope(flushes ? os::with_denormals_as_zero(os::float_mode()) : os::float_mode());
    run_together(pool, 4, [&](int /*worker*/) {
      const volatile float tiny = std::numeric_limits<float>::min() / 4;
      EXPECT_EQ(tiny * 1e10F == 0, flushes);
    });
  }
}

TEST(Pool, WorkersShareTheCallersBudgetAndBuffers) {
  ThreadPool pool(64);
  const auto budget = std::make_shared<MemoryBudget>(64 << 10);
  const BufferPool buffers;
  const BudgetScope budget_scope(budget);
  const PoolScope pool_scope(&buffers);
  std::vector<std::shared_ptr<void>> kept(64);
  run_together(pool, 64, [&](int worker) {
    EXPECT_EQ(PoolScope::current(), &buffers);
    kept[worker] = allocate_buffer(1 << 10);
  });
  EXPECT_THROW(allocate_buffer(1), LimitError);
  run_together(pool, 64, [&](int worker) { kept[63 - worker].reset(); });
  EXPECT_NO_THROW(allocate_buffer(64 << 10));
}

#ifdef __linux__
int own_cpus() {
  cpu_set_t cpus{};
  sched_getaffinity(0, sizeof(cpus), &cpus);
  return CPU_COUNT(&cpus);
}

TEST(Pool, WorkersDoNotInheritACallersAffinity) {
  const int all = own_cpus();
  if (all < 2) GTEST_SKIP() << "there is only one CPU";
  std::jthread([&] {
    os::set_thread_affinity({os::process_affinity().front()});
    ThreadPool pool(3);
    run_together(pool, 3, [&](int worker) { EXPECT_EQ(own_cpus(), worker == 0 ? 1 : all); });
  }).join();
}
#endif

// The sanitizers cannot follow threads that start after a fork.
#if !defined(__SANITIZE_THREAD__) && !defined(__SANITIZE_ADDRESS__)
TEST(Pool, WorksAfterFork) {
  RunGate gate(2);
  auto pool = std::make_unique<ThreadPool>(2, &gate);
  ASSERT_TRUE(runs_each_once(*pool, 50));
  const RunGate::Pass first(gate, 1ms);
  const RunGate::Pass second(gate, 1ms);
  const pid_t child = fork();
  if (child == 0) {
    run_together(*pool, 2, [](int /*worker*/) {});
    pool.reset();
    _exit(HasFailure() || gate.running() != 0 ? 1 : 0);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}
#endif

TEST(Gate, AdmitsOneRunForEachCpuInOrderOfArrival) {
  RunGate gate(1);
  std::vector<int> order;
  {
    std::vector<std::jthread> callers;
    const RunGate::Pass first(gate, 1min);
    for (int caller = 0; caller < 5; ++caller) {
      callers.emplace_back([&, caller] {
        const RunGate::Pass pass(gate, 1min);
        EXPECT_EQ(gate.running(), 1);
        order.push_back(caller);
      });
      ASSERT_TRUE(eventually([&] { return gate.waiting() == caller + 1; }));
    }
  }
  EXPECT_EQ(order, (std::vector{0, 1, 2, 3, 4}));
  EXPECT_EQ(gate.running(), 0);
}

TEST(Gate, DoesNotKeepAShortRunBehindALongOne) {
  RunGate gate(1);
  const RunGate::Pass endless(gate, 1h);
  const RunGate::Pass brief(gate, 1ms);
  EXPECT_EQ(gate.running(), 2);
  const RunGate::Pass uncounted(gate, 10us);
  EXPECT_EQ(gate.running(), 2);
  EXPECT_EQ(gate.waiting(), 0);
}

TEST(Gate, AWaitCanBeStopped) {
  RunGate gate(1);
  const RunGate::Pass endless(gate, 1h);
  const auto stop = [] { fail(ErrorCode::Cancelled, "stopped"); };
  const FunctionRef<void()> check_stop(stop);
  EXPECT_THROW(RunGate::Pass(gate, 1h, &check_stop), RunError);
  EXPECT_EQ(gate.running(), 1);
  EXPECT_EQ(gate.waiting(), 0);
}

TEST(Gate, OneSlowRunBarelyMovesTheEstimate) {
  RunTimeEstimate estimate;
  estimate.add(1ms);
  estimate.add(1s);
  EXPECT_EQ(estimate.get(), 2ms);
  estimate.add(1ms);
  EXPECT_EQ(estimate.get(), 1ms);
}

}  // namespace
}  // namespace ferrule::testing
