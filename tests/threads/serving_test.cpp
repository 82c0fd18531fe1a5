// What sessions share in a process, and what they give back.
#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <barrier>
#include <fstream>
#include <thread>

#include "ferrule/session.h"
#include "os/float_mode.h"
#include "support/test_model.h"

namespace ferrule::testing {
namespace {

using namespace std::chrono_literals;
constexpr int64_t kSide = 256;

std::vector<std::byte> product_model(float weight = 1) {
  TestModel model;
  const EdgePtr weights = Edge::constant(Tensor::from({kSide, kSide}, Floats(kSide * kSide, weight)));
  model.output("y", model.add("MatMul", {model.input("x", DType::Float32, {-1, kSide}), weights}));
  return model.bytes();
}

Floats multiply(const Session& session, float element = 1) {
  const Tensor x = Tensor::from({kSide, kSide}, Floats(kSide * kSide, element));
  return session.run({{"x", x}})[0].values<float>().to_vector();
}

// It needs 8 bytes of arena for each of `n` elements.
Session load_hungry(const SessionOptions& options) {
  TestModel model;
  const EdgePtr wide = model.add("Expand", {scalar_edge(1.0F), model.input("n", DType::Int64, {1})});
  model.output("y", model.add("ReduceMax", {model.add("CumSum", {wide, scalar_edge(int64_t{0})})}));
  return Session::from_bytes(model.bytes(), options);
}

float run_hungry(const Session& session, int64_t n, const RunOptions& options = {}) {
  return session.run({{"n", Tensor::from({1}, {n})}}, options)[0].values<float>()[0];
}

// Runs that are sure to overlap, so that each takes a Frame.
void burst(const Session& session, int callers, int64_t n) {
  std::barrier all_running(callers);
  std::vector<std::jthread> threads;
  for (int caller = 0; caller < callers; ++caller) {
    threads.emplace_back([&] {
      const auto meet = [&](const StepTiming& step) {
        if (step.op == "CumSum") all_running.arrive_and_wait();
      };
      EXPECT_EQ(run_hungry(session, n, {.on_step = meet}), n);
    });
  }
}

TEST(Serving, IdleFramesMakeRoomUnderAMemoryLimit) {
  const Session session = load_hungry({.threads = 1, .memory_limit = 20 << 20});
  burst(session, 8, 250'000);
  EXPECT_EQ(run_hungry(session, 2'000'000), 2'000'000);
  EXPECT_THROW(run_hungry(session, 3'000'000), LimitError);
}

TEST(Serving, DenormalsAreZeroOnlyInTheRunsOfASessionThatAsks) {
  const Environment environment({.threads = 3});
  const Session flushing =
      Session::from_bytes(product_model(1e-39F), {.denormals_as_zero = true, .environment = environment});
  const Session exact = Session::from_bytes(product_model(1e-39F), {.environment = environment});
  const os::FloatMode mode = os::float_mode();
  for (int round = 0; round < 2; ++round) {
    EXPECT_EQ(multiply(flushing, 1e10F), Floats(kSide * kSide, 0));
    EXPECT_THROW(flushing.run({}), ArgumentError);
    EXPECT_EQ(os::float_mode(), mode);
    EXPECT_GT(std::ranges::min(multiply(exact, 1e10F)), 2e-27F);
  }
}

TEST(Serving, AnEnvironmentChecksItsThreads) {
  EXPECT_EQ(Environment({.threads = 5}).threads(), 5);
  EXPECT_EQ(Environment::process().threads(), Environment().threads());
  EXPECT_THROW(Environment({.threads = -1}), ArgumentError);
}

TEST(Serving, ACallbackMayRunASessionWhileEveryCpuIsTaken) {
  const Session session = load_hungry({.threads = 1});
  run_hungry(session, 100'000);
  int depth = 0;
  RunOptions options;
  options.on_step = [&](const StepTiming& /*step*/) {
    if (++depth <= std::min(Environment::process().threads() + 1, 8)) {
      EXPECT_EQ(run_hungry(session, 5, options), 5);
    }
  };
  EXPECT_EQ(run_hungry(session, 5, options), 5);
}

// The sanitizers have threads and memory of their own, and cannot follow threads that start after a fork.
#if defined(__linux__) && !defined(__SANITIZE_THREAD__) && !defined(__SANITIZE_ADDRESS__)
int64_t from_status(const std::string& field) {
  std::ifstream status("/proc/self/status");
  int64_t number = -1;
  for (std::string word; status >> word;) {
    if (word == field) status >> number;
  }
  return number;
}

int64_t resident_megabytes() {
  return from_status("RssAnon:") >> 10;
}

// The time-out only ends a hang.
bool eventually(FunctionRef<bool()> holds) {
  for (int wait = 0; wait < 1200 && !holds(); ++wait) std::this_thread::sleep_for(50ms);
  return holds();
}

TEST(Serving, SessionsAddNoThreadsBeyondTheSharedPool) {
  ASSERT_TRUE(eventually([] { return from_status("Threads:") == 1; }));
  const std::vector<std::byte> bytes = product_model();
  for (const std::optional<Environment>& environment : {std::optional<Environment>(), {Environment({.threads = 4})}}) {
    std::vector<Session> sessions;
    for (int index = 0; index < 20; ++index) {
      sessions.push_back(Session::from_bytes(bytes, {.environment = environment}));
      EXPECT_EQ(multiply(sessions.back()).back(), kSide);
    }
    EXPECT_EQ(from_status("Threads:"), environment.value_or(Environment::process()).threads());
  }
  EXPECT_TRUE(eventually([] { return from_status("Threads:") == 1; }));
}

TEST(Serving, ABurstsMemoryReturnsWithNoFurtherRun) {
  const Session session = load_hungry({.threads = 1});
  const int64_t before = resident_megabytes();
  burst(session, 8, 1'000'000);
  // One Frame of 8 MB stays ready.
  EXPECT_TRUE(eventually([&] { return resident_megabytes() < before + 16 && from_status("Threads:") == 1; }));
  EXPECT_EQ(run_hungry(session, 1'000'000), 1'000'000);
}

TEST(Serving, ReleasedSessionsReturnTheirMemory) {
  TestModel model;
  EdgePtr value = model.input("x", DType::Float32, {1, 128});
  for (int layer = 0; layer < 16; ++layer) {
    value = model.add("Mul", {value, Edge::constant(Tensor(DType::Float32, {128, 128}))});
  }
  model.output("y", value);
  const int64_t before = resident_megabytes();
  std::vector<Session> sessions;
  // These stay, between the sessions, so that the heap cannot simply shrink from its end.
  std::vector<std::string> notes;
  for (int index = 0; index < 200; ++index) {
    // Weights that differ cannot be shared.
    const Tensor own = Tensor::from({128, 128}, Floats(128 * 128, static_cast<float>(index)));
    for (Node& node : model.model.graph->nodes()) node.set_input(1, Edge::constant(own));
    sessions.push_back(Session::from_bytes(model.bytes(), {.threads = 1, .optimize = false}));
    notes.emplace_back(20'000, 'x');
  }
  const int64_t loaded = resident_megabytes() - before;
  EXPECT_GT(loaded, 10);
  sessions.clear();
  EXPECT_LT(resident_megabytes() - before, 6 + loaded / 4);
}

TEST(Serving, AChildOfForkWorksWhileOtherThreadsLoadAndRun) {
  const std::vector<std::byte> bytes = product_model();
  const Session session = Session::from_bytes(bytes, {.memory_limit = 1 << 30});
  const Session tiny = load_hungry({});
  std::vector<std::jthread> others;
  for (int other = 0; other < 3; ++other) {
    others.emplace_back([&, other](const std::stop_token& stop) {
      while (!stop.stop_requested()) {
        if (other == 0) multiply(session);
        if (other == 1) run_hungry(tiny, 3);
        if (other == 2) load_hungry({});
      }
    });
  }
  for (int round = 0; round < 30; ++round) {
    const pid_t child = fork();
    if (child == 0) {
      alarm(60);
      const bool works = multiply(session).back() == kSide && run_hungry(tiny, 3) == 3 &&
                         multiply(Session::from_bytes(bytes)).back() == kSide;
      _exit(works ? 0 : 1);
    }
    int status = -1;
    waitpid(child, &status, 0);
    ASSERT_EQ(status, 0);
  }
}
#endif

}  // namespace
}  // namespace ferrule::testing
