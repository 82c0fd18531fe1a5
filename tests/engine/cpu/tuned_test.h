// Compares tuned steps with the plain kernels, on every instruction set that the processor has.
#pragma once

#include <gtest/gtest.h>

#include <map>
#include <random>
#include <set>

#include "kernels/isa.h"
#include "support/test_model.h"

namespace ferrule::testing {

class TunedTest : public ::testing::TestWithParam<kernels::Isa> {
 protected:
  void SetUp() override;
  void TearDown() override;

  int64_t pick(int64_t low, int64_t high) { return std::uniform_int_distribution<int64_t>(low, high)(random_); }
  int64_t pick(const Ints& choices) { return choices[pick(0, std::ssize(choices) - 1)]; }
  Ints pick_list(size_t count, int64_t low, int64_t high);
  Tensor noise(const Shape& shape, float low = -1, float high = 1, DType dtype = DType::Float32);
  EdgePtr weights(const Shape& shape, float low = -1, float high = 1, DType dtype = DType::Float32) {
    return Edge::constant(noise(shape, low, high, dtype));
  }

  // Starts a new model, to which `add` and `input` then belong.
  void start(int64_t opset = kNewestOpset);
  EdgePtr add(std::string_view op_type, const std::vector<EdgePtr>& inputs, Attributes attributes = {}) {
    return model_->add(op_type, inputs, std::move(attributes));
  }
  TestModel& model() { return *model_; }
  // With `is_dynamic` the model does not know the sizes.
  EdgePtr input(const Tensor& value, bool is_dynamic = false);
  EdgePtr input(const Shape& shape) { return input(noise(shape)); }

  // Checks that each output is within `tolerance` times its largest element of the plain path's, that three threads
  // give the same bits as one, and that a step ran on `kernel` and none on a plain one. The threads split work of any
  // size, and a run of all the tests fails if they never did for some kernel. It also calls sweep_input_roles.
  void expect_tuned(std::string_view kernel, const std::vector<EdgePtr>& outputs, double tolerance = 2e-6);

  void allow_plain_steps() { allows_plain_steps_ = true; }

  // Those of the last check, each between bars.
  const std::string& kernels_run() const { return kernels_; }

 private:
  void expect_same_on_three_threads(const std::vector<std::byte>& bytes, const NamedValues& expected);

  std::string kernels_;
  bool allows_plain_steps_ = false;
  std::map<std::string, std::set<std::string>> swept_;  // by the kernel that was expected
  std::mt19937 random_{1};                              // NOLINT(bugprone-random-generator-seed)
  std::unique_ptr<TestModel> model_;
  std::vector<NamedValue> inputs_;
};

#define ON_EVERY_ISA(suite)                                                            \
  INSTANTIATE_TEST_SUITE_P(Cpu, suite, ::testing::ValuesIn(kernels::supported_isas()), \
                           [](const auto& test) { return std::string(kernels::name_of(test.param)); })

}  // namespace ferrule::testing
