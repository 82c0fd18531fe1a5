// The child of a fork() has one thread, and must find no lock held by the others.
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <functional>
#include <future>
#include <thread>

#include "client.h"

namespace {

// Forks while other threads repeat `call`, and gives how many children made the same call without a hang or a failure.
int children_that_finish(int children, const std::function<void()>& call) {
  std::atomic<int> calls = 0;
  std::vector<std::jthread> threads;
  threads.reserve(2);
  for (int i = 0; i < 2; ++i) {
    threads.emplace_back([&](const std::stop_token& stop) {
      for (; !stop.stop_requested(); ++calls) call();
    });
  }
  for (int finished = 0; finished < children; ++finished) {
    for (const int seen = calls; calls == seen;) std::this_thread::yield();
    const pid_t child = fork();
    if (child == 0) {
      alarm(60);
      call();
      _exit(testing::Test::HasFailure() ? 1 : 0);
    }
    int status = -1;
    if (waitpid(child, &status, 0) != child || status != 0) return finished;
  }
  return children;
}

class Fork : public testing::Test {
 protected:
  void SetUp() override {
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
    GTEST_SKIP() << "the sanitizers' own locks are not safe across fork()";
#endif
  }
};

TEST_F(Fork, WhileOthersUseWhatTheProcessShares) {
  const Ort::Session session = load("affine");
  Ort::SessionOptions options;
  const auto call = [&] {
    EXPECT_THAT(session.GetInputNames(), ElementsAre("x"));
    EXPECT_EQ(session.GetInputTypeInfo(0).GetONNXType(), ONNX_TYPE_TENSOR);
    EXPECT_EQ(Ort::MemoryInfo("Cuda", OrtDeviceAllocator, 0, OrtMemTypeDefault).GetAllocatorName(), "Cuda");
    api().ReleaseStatus(api().CreateStatus(ORT_FAIL, "text"));
    EXPECT_EQ(options.AddConfigEntry("key", "value").GetConfigEntry("key"), "value");
    quiet_env();
  };
  EXPECT_EQ(children_that_finish(60, call), 60);
}

TEST_F(Fork, WhileOthersRunABindingAndLog) {
  const auto slow_log = [](void*, OrtLoggingLevel, const char*, const char*, const char*, const char*) { usleep(100); };
  const Ort::Env env(ORT_LOGGING_LEVEL_VERBOSE, "", slow_log, nullptr);
  Ort::Session session = load("affine");
  Ort::IoBinding binding(session);
  binding.BindInput("x", ones());
  binding.BindOutput("y", cpu());
  const auto call = [&] {
    session.Run({}, binding);
    EXPECT_EQ(elements(binding.GetOutputValues().at(0)), kAffineOfOnes);
  };
  EXPECT_EQ(children_that_finish(10, call), 10);
}

TEST_F(Fork, WhileAsynchronousRunsHaveEveryThread) {
  Ort::Session session = load("count");
  const auto start = [&](int64_t turns, const Ort::RunOptions& options, Ort::Value& y, std::promise<void>& done) {
    const Ort::Value x = tensor<int64_t>({}, {turns});
    const auto finish = [](void* promise, OrtValue**, size_t, OrtStatus* status) {
      api().ReleaseStatus(status);
      static_cast<std::promise<void>*>(promise)->set_value();
    };
    session.RunAsync(options, Names{"turns"}.data(), &x, 1, Names{"y"}.data(), &y, 1, finish, &done);
  };
  Ort::RunOptions endless;
  Ort::Value never(nullptr);
  std::vector<std::promise<void>> ends(std::thread::hardware_concurrency() + 2);
  for (std::promise<void>& end : ends) start(int64_t{1} << 62, endless, never, end);
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);
    Ort::Value y(nullptr);
    std::promise<void> done;
    start(3, {}, y, done);
    done.get_future().wait();
    _exit(elements<int64_t>(y) == Sizes{3} ? 0 : 1);
  }
  endless.SetTerminate();
  for (std::promise<void>& end : ends) end.get_future().wait();
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

}  // namespace
