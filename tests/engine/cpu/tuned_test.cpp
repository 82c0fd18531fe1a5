#include "engine/cpu/tuned_test.h"

#include <cmath>
#include <cstdlib>

#include "base/convert.h"
#include "engine/cpu/input_roles.h"
#include "ferrule/session.h"
#include "support/direct_session.h"
#include "support/splitting.h"

namespace ferrule::testing {
namespace {

void expect_close(const Tensor& found, const Tensor& expected, double tolerance) {
  ASSERT_EQ(to_string(found), to_string(expected));
  const std::vector<double> got = to_doubles(found);
  const std::vector<double> wanted = to_doubles(expected);
  double largest = 0;
  for (const double value : wanted) largest = std::max(largest, std::isfinite(value) ? std::abs(value) : 0);
  for (size_t i = 0; i < got.size(); ++i) {
    if (got[i] == wanted[i] || (std::isnan(got[i]) && std::isnan(wanted[i]))) continue;
    ASSERT_NEAR(got[i], wanted[i], tolerance * largest) << "element " << i << " of " << to_string(found);
  }
}

// Comparing three threads with one says nothing of a kernel that never got more than one task.
class SplitRecord final : public ::testing::Environment {
 public:
  // "conv+relu" counts as "conv".
  void note(std::string_view kernel, bool was_split) {
    std::string name;
    bool is_epilogue = false;
    for (const char letter : kernel) {
      is_epilogue = letter == '+' || (is_epilogue && letter != ',');
      if (!is_epilogue) name += letter;
    }
    split_steps_[name] += was_split ? 1 : 0;
  }

  void TearDown() override {
    // A few of the tests alone need not split every kernel.
    if (GTEST_FLAG_GET(filter) != "*") return;
    for (const auto& [kernel, steps] : split_steps_) {
      // The plain kernels are not these tests' subject.
      if (kernel == "plain") continue;
      EXPECT_GT(steps, 0) << "no case ran the kernel '" << kernel << "' on several threads";
    }
  }

 private:
  std::map<std::string, int> split_steps_;
};

// NOLINTNEXTLINE(bugprone-throwing-static-initialization): it is how GoogleTest takes an environment
SplitRecord* const split_record = dynamic_cast<SplitRecord*>(::testing::AddGlobalTestEnvironment(new SplitRecord));

}  // namespace

void TunedTest::SetUp() {
  // The AMX kernels have an error of their own, and so tests of their own.
  setenv("FERRULE_ISA", format_text("{},no-amx", kernels::name_of(GetParam())).c_str(), 1);
  ASSERT_EQ(instruction_set(), kernels::name_of(GetParam()));
}

void TunedTest::TearDown() {
  unsetenv("FERRULE_ISA");
}

Ints TunedTest::pick_list(size_t count, int64_t low, int64_t high) {
  Ints list(count);
  for (int64_t& value : list) value = pick(low, high);
  return list;
}

Tensor TunedTest::noise(const Shape& shape, float low, float high, DType dtype) {
  Tensor tensor(DType::Float32, shape);
  std::uniform_real_distribution<float> uniform(low, high);
  std::generate_n(tensor.data<float>(), tensor.size(), [&] { return uniform(random_); });
  return converted(tensor, dtype);
}

void TunedTest::start(int64_t opset) {
  model_ = std::make_unique<TestModel>(opset);
  inputs_.clear();
}

EdgePtr TunedTest::input(const Tensor& value, bool is_dynamic) {
  inputs_.push_back({"x" + std::to_string(inputs_.size()), value});
  return model_->input(inputs_.back().name, value.dtype(),
                       is_dynamic ? Ints(value.shape().rank(), -1) : value.shape().to_vector());
}

void TunedTest::expect_tuned(std::string_view kernel, const std::vector<EdgePtr>& outputs, double tolerance) {
  for (size_t i = 0; i < outputs.size(); ++i) model_->output("y" + std::to_string(i), outputs[i]);
  const std::vector<std::byte> bytes = model_->bytes();
  kernels_ = "|";
  const RunOptions profile{.on_step = [&](const StepTiming& step) { kernels_ += step_name(step.kernel) + "|"; }};
  const NamedValues plain = Session::from_bytes(bytes, {.threads = 1, .optimize = false}).run(inputs_);
  const NamedValues tuned = Session::from_bytes(bytes, {.threads = 1}).run(inputs_, profile);

  SCOPED_TRACE(kernels_ + " on " + to_string(inputs_.front().value));
  EXPECT_NE(kernels_.find(format_text("|{}", kernel)), std::string::npos);
  EXPECT_TRUE(allows_plain_steps_ || kernels_.find("|plain|") == std::string::npos);
  for (size_t i = 0; i < outputs.size(); ++i) expect_close(tuned[i].tensor(), plain[i].tensor(), tolerance);
  expect_same_on_three_threads(bytes, tuned);

  // Where a step gets its inputs does not depend on the instruction set.
  if (GetParam() != std::ranges::max(kernels::supported_isas())) return;
  sweep_input_roles(*model_, inputs_, swept_[std::string(kernel)],
                    [&](const Tensor& found, const Tensor& expected) { expect_close(found, expected, tolerance); });
}

void TunedTest::expect_same_on_three_threads(const std::vector<std::byte>& bytes, const NamedValues& expected) {
  const AlwaysSplit always_split;
  ThreeThreads threads;
  DirectSession session(bytes, threads);
  // Loading and preparing may split work too, so only the second run counts.
  session.run(inputs_);
  int jobs = threads.split_jobs();
  const NamedValues found = session.run(inputs_, {.on_step = [&](const StepTiming& step) {
                                          split_record->note(step_name(step.kernel), threads.split_jobs() > jobs);
                                          jobs = threads.split_jobs();
                                        }});
  for (size_t i = 0; i < found.size(); ++i) {
    EXPECT_TRUE(identical(found[i].tensor(), expected[i].tensor())) << "three threads change output " << i;
  }
}

}  // namespace ferrule::testing
