#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <thread>

#include "exec/thread_pool.h"
#include "ferrule/session.h"
#include "support/test_model.h"

namespace ferrule::testing {
namespace {

// Runs `tasks` tasks, and tells whether each ran once, with no worker number in use twice at a time.
bool runs_each_once(ThreadPool& pool, int64_t tasks) {
  std::vector<int> runs(tasks);
  std::vector<std::atomic<bool>> is_working(pool.count());
  std::atomic<bool> is_shared = false;
  pool.run(tasks, [&](int64_t task, int worker) {
    if (is_working.at(worker).exchange(true)) is_shared = true;
    ++runs.at(task);
    is_working[worker] = false;
  });
  return !is_shared && std::ranges::count(runs, 1) == tasks;
}

TEST(Threads, APoolServesSeveralCallersAtOnce) {
  ThreadPool pool(3);
  std::vector<std::jthread> callers;
  for (int caller = 0; caller < 4; ++caller) {
    callers.emplace_back([&] {
      for (int64_t round = 0; round < 300; ++round) ASSERT_TRUE(runs_each_once(pool, round % 40));
    });
  }
}

TEST(Threads, APoolPassesOnAnExceptionAndStaysUsable) {
  ThreadPool pool(3);
  EXPECT_THROW(pool.run(50, [](int64_t task, int) { require(task != 37, "no"); }), ModelError);
  EXPECT_TRUE(runs_each_once(pool, 50));
}

// The sanitizers cannot follow threads that start after a fork.
#if !defined(__SANITIZE_THREAD__) && !defined(__SANITIZE_ADDRESS__)
TEST(Threads, APoolWorksAfterFork) {
  auto pool = std::make_unique<ThreadPool>(2);
  ASSERT_TRUE(runs_each_once(*pool, 50));
  const pid_t child = fork();
  if (child == 0) {
    const bool works = runs_each_once(*pool, 50);
    pool.reset();
    _exit(works ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}
#endif

TEST(Threads, ConcurrentRunsWithShapesOfTheirOwn) {
  constexpr int64_t kSide = 256;
  TestModel model;
  const EdgePtr ones = Edge::constant(Tensor::from({kSide, kSide}, Floats(kSide * kSide, 1)));
  model.output("y", model.add("Relu", {model.add("MatMul", {model.input("x", DType::Float32, {-1, kSide}), ones})}));
  const Session session = Session::from_bytes(model.bytes(), {.threads = 2});
  std::vector<std::jthread> callers;
  for (int caller = 1; caller <= 4; ++caller) {
    callers.emplace_back([&session, caller] {
      for (int64_t rows = 1; rows < 30; rows += caller) {
        const Tensor x = Tensor::from({rows, kSide}, Floats(rows * kSide, static_cast<float>(caller)));
        ASSERT_EQ(session.run({{"x", x}})[0].values<float>().to_vector(), Floats(rows * kSide, caller * kSide));
      }
    });
  }
}

}  // namespace
}  // namespace ferrule::testing
