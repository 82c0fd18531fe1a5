// Calls that race with each other. FERRULE_ROUNDS sets how long these go on.
#include <array>
#include <atomic>
#include <barrier>
#include <functional>
#include <thread>

#include "client.h"

namespace {

constexpr int kRunners = 8;

// Each round, `prepare` runs alone, and then all the tasks run at once, each on a thread of its own.
void race(int64_t rounds, const std::function<void(int64_t)>& prepare,
          const std::vector<std::function<void(int64_t)>>& tasks) {
  int64_t next = 0;
  std::barrier start(static_cast<std::ptrdiff_t>(tasks.size()), [&]() noexcept { prepare(next++); });
  std::vector<std::jthread> threads;
  for (const auto& task : tasks) {
    threads.emplace_back([&] {
      for (int64_t round = 0; round < rounds; ++round) {
        start.arrive_and_wait();
        task(round);
      }
    });
  }
}

TEST(Threads, RunWhileOthersReleaseTheSessionItsInputsAndItsEnv) {
  const std::string model = file_bytes(model_path("add"));
  OrtEnv* env = nullptr;
  OrtSession* session = nullptr;
  std::array<OrtValue*, 2> inputs{};
  std::atomic<int> started = 0;
  std::atomic<int64_t> right = 0;
  std::atomic<int64_t> refused = 0;

  const auto prepare = [&](int64_t round) {
    // Every run logs, so that the environment is in use when it is released.
    const auto ignore = [](void*, OrtLoggingLevel, const char*, const char*, const char*, const char*) {};
    Ort::Env owner(ORT_LOGGING_LEVEL_VERBOSE, "", ignore, nullptr);
    Ort::SessionOptions options;
    options.SetIntraOpNumThreads(round % 16 == 0 ? 2 : 1);
    session = Ort::Session(owner, model.data(), model.size(), options).release();
    env = owner.release();
    inputs = {tensor({2}, {1, 2}).release(), tensor({1}, {static_cast<float>(round)}).release()};
    started = 0;
  };
  const auto runner = [&](int64_t round) {
    OrtValue* output = nullptr;
    const Names names{"a", "b", "y"};
    ++started;
    started.notify_all();
    const std::string result = outcome(api().Run(session, nullptr, &names[0], inputs.data(), 2, &names[2], 1, &output));
    if (result == "0") {
      EXPECT_THAT(elements(Ort::Value(output)), ElementsAre(round + 1, round + 2));
      ++right;
    } else {
      EXPECT_THAT(result, fails(ORT_INVALID_ARGUMENT, "already released"));
      ++refused;
    }
  };
  // The releases come at a different point among the runs each round.
  const auto releaser = [&](int64_t period, const std::function<void()>& release) {
    return [&started, period, release](int64_t round) {
      for (int seen = started; seen < round / period % (kRunners + 1); seen = started) started.wait(seen);
      release();
    };
  };

  std::vector<std::function<void(int64_t)>> tasks(kRunners, runner);
  tasks.emplace_back(releaser(1, [&] { api().ReleaseSession(session); }));
  tasks.emplace_back(releaser(2, [&] { std::ranges::for_each(inputs, api().ReleaseValue); }));
  tasks.emplace_back(releaser(5, [&] { api().ReleaseEnv(env); }));
  const int64_t rounds = setting("FERRULE_ROUNDS", 500);
  // Once its environment is gone, a session logs to stderr.
  std::FILE* const terminal = std::exchange(stderr, std::fopen("/dev/null", "we"));
  race(rounds, prepare, tasks);
  std::fclose(std::exchange(stderr, terminal));

  EXPECT_EQ(right + refused, rounds * kRunners);
  EXPECT_GT(right, 0);
  EXPECT_GT(refused, 0);
  std::printf("%ld runs gave the right answer, and %ld an error\n", right.load(), refused.load());
}

TEST(Threads, ChangeStringsOptionsAndBindingsWhileTheyAreUsed) {
  Ort::Session session = load("strings");
  Ort::Value x = Ort::Value::CreateTensor(Ort::AllocatorWithDefaultOptions(), Sizes{1}.data(), 1,
                                          ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING);
  Ort::RunOptions options;
  Ort::IoBinding binding(session);
  binding.BindInput("x", x);
  binding.BindOutput("y", cpu());
  const auto text = [](int64_t round) { return std::string(round % 50, 'a'); };
  race(300, [](int64_t) {},
       {[&](int64_t round) { x.FillStringTensorElement(text(round).c_str(), 0); },
        [&](int64_t round) { options.SetRunTag(text(round).c_str()); }, [&](int64_t) { binding.BindInput("x", x); },
        [&](int64_t) { session.Run(options, binding); },
        [&](int64_t) { EXPECT_EQ(x.GetTypeInfo().GetTensorTypeAndShapeInfo().GetElementCount(), 1); },
        [&](int64_t round) {
          EXPECT_THAT(run(session, x, "y", options).GetStringTensorElement(1),
                      testing::AnyOf(text(round), text(std::max<int64_t>(round - 1, 0))));
        }});
}

}  // namespace
