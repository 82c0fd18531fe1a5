// Running out of memory, and not running out of it. FERRULE_RUNS sets the length of the long test.
#include <unistd.h>

#include <functional>

#include "allocations.h"
#include "client.h"

namespace {

// Fails the first allocation of `call`, then the second, and so on, until it needs no more than it got. Gives that
// count.
int64_t fail_each_allocation(const std::function<void()>& before, const std::function<OrtStatus*()>& call,
                             const std::function<void()>& after_failure) {
  for (int64_t count = 0;; ++count) {
    before();
    allocations::fail_after(count);
    OrtStatus* status = call();
    const bool has_failed = allocations::stop_failing();
    if (!has_failed) {
      EXPECT_EQ(outcome(status), "0");
      return count;
    }
    EXPECT_THAT(outcome(status), HasSubstr("out of memory")) << "allocation " << count;
    after_failure();
    if (testing::Test::HasFailure()) return count;
  }
}

class OutOfMemory : public testing::TestWithParam<const char*> {
 protected:
  OutOfMemory() { options_.SetIntraOpNumThreads(2); }

  const Ort::Env env_ = quiet_env();
  const std::string path_ = model_path(GetParam());
  Ort::SessionOptions options_;
};

TEST_P(OutOfMemory, AnywhereInALoadIsAnErrorAndLeaksNothing) {
  // The first load also sets up what lasts for the process.
  load(GetParam(), options_);
  OrtSession* session = nullptr;
  int64_t blocks = 0;
  const int64_t count =
      fail_each_allocation([&] { blocks = allocations::live_blocks(); },
                           [&] { return api().CreateSession(env_, path_.c_str(), options_, &session); },
                           [&] { EXPECT_EQ(allocations::live_blocks(), blocks); });
  api().ReleaseSession(session);
  EXPECT_GT(count, 100);
  std::printf("%ld allocations failed in turn\n", count);
}

TEST_P(OutOfMemory, AnywhereInARunIsAnErrorAndTheSessionStillWorks) {
  const Ort::Value x = tensor({2, 3}, {1, 2, 3, 4, 5, 6});
  const OrtValue* input = x;
  const Names names{"x", "y"};
  Ort::Session session = load(GetParam(), options_);
  const Floats expected = elements(run(session, x));
  OrtValue* output = nullptr;
  // A session's first run allocates the most, so each attempt gets a new one.
  const int64_t count =
      fail_each_allocation([&] { session = load(GetParam(), options_); },
                           [&] { return api().Run(session, nullptr, &names[0], &input, 1, &names[1], 1, &output); },
                           [&] {
                             EXPECT_EQ(output, nullptr);
                             EXPECT_EQ(elements(run(session, x)), expected);
                           });
  EXPECT_EQ(elements(Ort::Value(output)), expected);
  EXPECT_GT(count, 10);
  std::printf("%ld allocations failed in turn\n", count);
}

INSTANTIATE_TEST_SUITE_P(Models, OutOfMemory, testing::Values("affine", "network"));

int64_t resident_bytes() {
  int64_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages >> pages;
  return pages * sysconf(_SC_PAGESIZE);
}

TEST(Memory, StaysFlatOverRunsOfChangingShapes) {
  // Empty batches let every run have a shape of its own at no cost.
  Ort::Session empty = load("negate");
  Ort::Session session = load("affine");
  const auto run_many = [&](int64_t first, int64_t count) {
    for (int64_t i = first; i < first + count; ++i) {
      const Sizes shape = i % 2 == 0 ? Sizes{i / 2 % 97, 3} : Sizes{0, i};
      Ort::Session& chosen = i % 2 == 0 ? session : empty;
      const Ort::Value y = run(chosen, tensor(shape, {}));
      const auto info = y.GetTypeInfo().GetTensorTypeAndShapeInfo();
      const auto declared = chosen.GetOutputTypeInfo(0).GetTensorTypeAndShapeInfo();
      if (info.GetShape() != shape || declared.GetShape()[0] != -1) FAIL() << "run " << i;
    }
  };
  constexpr int64_t kWarmUp = 2000;
  run_many(0, kWarmUp);
  const int64_t allocated = allocations::live_bytes();
  const int64_t resident = resident_bytes();
  const int64_t runs = setting("FERRULE_RUNS", 10'000);
  run_many(kWarmUp, runs);
  const int64_t allocated_growth = allocations::live_bytes() - allocated;
  const int64_t resident_growth = resident_bytes() - resident;
  std::printf("%ld runs: %ld more bytes allocated, %ld more resident\n", runs, allocated_growth, resident_growth);
  // Arenas follow the latest shapes, so the two moments need not agree to the byte.
  EXPECT_LT(allocated_growth, 8192);
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
  EXPECT_LT(resident_growth, 1 << 20);
#endif
}

}  // namespace
