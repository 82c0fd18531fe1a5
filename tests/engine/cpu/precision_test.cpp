// What the precision option does to whole steps, on each kernel that it can choose.
#include <gtest/gtest.h>

#include <cmath>

#include "base/convert.h"
#include "ferrule/session.h"
#include "support/comparison.h"
#include "support/direct_session.h"
#include "support/product_case.h"
#include "support/splitting.h"

namespace ferrule::testing {
namespace {

using kernels::ErrorClass;
using kernels::Operands;

struct Outcome {
  Tensor result;
  std::string kernels;
};

class OneStep {
 public:
  EdgePtr input(const Tensor& value) {
    inputs_.push_back({"x" + std::to_string(inputs_.size()), value});
    return model_.input(inputs_.back().name, value.dtype(), value.shape().to_vector());
  }
  EdgePtr input(const Shape& shape) { return input(random_.floats(shape)); }
  Tensor noise(const Shape& shape) { return random_.floats(shape); }
  EdgePtr weights(const Shape& shape) { return Edge::constant(noise(shape)); }

  void compute(std::string_view op_type, const std::vector<EdgePtr>& inputs, Attributes attributes = {}) {
    model_.output("y", model_.add(op_type, inputs, std::move(attributes)));
    bytes_ = model_.bytes();
  }

  Outcome run(const SessionOptions& options = {.threads = 1}) const {
    std::string kernels;
    const RunOptions profile{.on_step = [&](const StepTiming& step) { kernels += step.kernel + "|"; }};
    const Tensor result = Session::from_bytes(bytes_, options).run(inputs_, profile)[0].tensor();
    return {result, kernels};
  }
  Tensor plain() const { return run({.threads = 1, .optimize = false}).result; }
  Tensor on_three_threads() const {
    const AlwaysSplit always_split;
    ThreeThreads threads;
    return DirectSession(bytes_, threads).run(inputs_)[0].tensor();
  }

 private:
  Random random_{1};
  TestModel model_;
  std::vector<NamedValue> inputs_;
  std::vector<std::byte> bytes_;
};

// Elements that are not finite must be the same.
double relative_error(const Tensor& found, const Tensor& expected) {
  const std::vector<double> got = to_doubles(found);
  const std::vector<double> wanted = to_doubles(expected);
  double errors = 0;
  double squares = 0;
  for (size_t i = 0; i < got.size(); ++i) {
    if (!std::isfinite(wanted[i]) && (got[i] == wanted[i] || (std::isnan(got[i]) && std::isnan(wanted[i])))) continue;
    errors += std::pow(got[i] - wanted[i], 2);
    squares += wanted[i] * wanted[i];
  }
  return std::sqrt(errors / squares);
}

std::vector<kernels::ProductKernel> kernels_for(std::initializer_list<Operands> operands) {
  std::vector<kernels::ProductKernel> all =
      kernels::product_kernels(kernels::processor_features() | kernels::kAmxModel);
  std::erase_if(all, [&](const auto& kernel) {
    // The model is slow, and steps do not depend on the vectors that feed it.
    const bool repeats_model = (kernel.features & kernels::kAmxModel) != 0 && (kernel.features & kernels::kAvx512) != 0;
    return repeats_model || std::ranges::count(operands, kernel.operands) == 0;
  });
  return all;
}

class RoundedSteps : public ::testing::TestWithParam<kernels::ProductKernel> {
 protected:
  static void expect_rounded(const OneStep& step, std::string_view name, double amplification = 1) {
    const Outcome outcome = step.run();
    EXPECT_NE(outcome.kernels.find(format_text("{} ({})", name, GetParam().name())), std::string::npos)
        << outcome.kernels;
    EXPECT_LT(relative_error(outcome.result, step.plain()), amplification * error_bound(GetParam().error));
    EXPECT_TRUE(identical(step.on_three_threads(), outcome.result));
  }

 private:
  KernelChoice choice_{GetParam()};
};

class ConstantWeights : public RoundedSteps {};

TEST_P(ConstantWeights, OfAMatrixProductAreRounded) {
  OneStep step;
  step.compute("Gemm", {step.input({37, 300}), step.weights({230, 300}), step.weights({230})},
               {{"transB", int64_t{1}}, {"alpha", 0.5F}});
  expect_rounded(step, "matmul");
}

TEST_P(ConstantWeights, OfAConvolutionWithGroupsAndPaddingAreRounded) {
  OneStep step;
  step.compute("Conv", {step.input({1, 180, 7, 6}), step.weights({180, 90, 3, 3}), step.weights({180})},
               {{"group", int64_t{2}}, {"pads", Ints{1, 1, 1, 1}}, {"strides", Ints{2, 1}}});
  expect_rounded(step, "conv");
}

TEST_P(ConstantWeights, OfATransposedConvolutionAreRounded) {
  OneStep step;
  step.compute("ConvTranspose", {step.input({1, 130, 4, 5}), step.weights({130, 57, 3, 3})}, {{"strides", Ints{2, 2}}});
  expect_rounded(step, "transposed conv");
}

TEST_P(ConstantWeights, ThatSelectOrCountOrAreNotFiniteStayFloat32) {
  constexpr int64_t kSide = 260;
  const std::vector<std::function<float(int64_t, int64_t, float)>> designs{
      [](int64_t k, int64_t n, float /*noise*/) { return k == (n * 7 + 1) % kSide ? 1.0F : 0.0F; },
      [](int64_t k, int64_t n, float noise) { return n != 9   ? noise
                                                     : k == 3 ? 0.3F
                                                              : 0.0F; },
      [](int64_t k, int64_t n, float /*noise*/) { return k <= n ? 1.0F : 0.0F; },
      [](int64_t k, int64_t n, float noise) { return std::abs(k - n) < 9 ? noise : 0.0F; },
      [](int64_t k, int64_t n, float noise) { return k == 200 && n == 70 ? INFINITY : noise; }};
  for (const auto& design : designs) {
    OneStep step;
    Tensor weights = step.noise({kSide, kSide});
    float* weight = weights.data<float>();
    for (int64_t i = 0; i < kSide * kSide; ++i) weight[i] = design(i / kSide, i % kSide, weight[i]);
    step.compute("MatMul", {step.input({5, kSide}), Edge::constant(weights)});
    const Outcome outcome = step.run();
    EXPECT_TRUE(outcome.kernels.ends_with("_float32)|")) << outcome.kernels;
    EXPECT_TRUE(identical(outcome.result, step.run({.threads = 1, .precision = Precision::Exact}).result));
  }
}

TEST_P(RoundedSteps, WinogradIsNoWorseThanBFloat16AndKeepsANaNToItsWindows) {
  OneStep step;
  Tensor image = step.noise({1, 64, 13, 12});
  image.data<float>()[5 * 13 * 12 + 30] = NAN;
  step.compute("Conv", {step.input(image), step.weights({50, 64, 3, 3})}, {{"pads", Ints{1, 1, 1, 1}}});
  const bool is_int16 = GetParam().error == ErrorClass::Int16;
  expect_rounded(step, is_int16 ? "winograd" : "conv", is_int16 ? 3 : 1);
}

TEST_P(RoundedSteps, ComputedOperandsAreRounded) {
  for (const int64_t matrices : {1, 4}) {
    OneStep step;
    step.compute("MatMul", {step.input({matrices, 100, 70}), step.input({matrices, 70, 130})});
    expect_rounded(step, "batched matmul");
  }
}

TEST_P(RoundedSteps, AComputedOperandWithANaNStaysFloat32) {
  OneStep step;
  Tensor operand = step.noise({70, 260});
  operand.data<float>()[300] = NAN;
  step.compute("MatMul", {step.input({100, 70}), step.input(operand)});
  expect_rounded(step, "batched matmul");
}

TEST_P(RoundedSteps, AttentionIsRoundedAndIgnoresWhatItMayNotSee) {
  for (const float hidden : {0.0F, NAN, 1e10F, 1e17F, 1e30F}) {
    OneStep step;
    Tensor keys = step.noise({1, 2, 280, 64});
    Tensor values = step.noise({1, 2, 280, 64});
    for (Tensor* cache : {&keys, &values}) std::fill_n(cache->data<float>() + 270 * 64, 10 * 64, hidden);
    Tensor mask(DType::Bool, {1, 280});
    std::fill_n(mask.data<bool>(), 270, true);
    step.compute("Attention", {step.input({1, 2, 200, 64}), step.input(keys), step.input(values), step.input(mask)});
    expect_rounded(step, "attention");
  }
}

const auto kNameOfKernel = [](const auto& test) { return test.param.name(); };
INSTANTIATE_TEST_SUITE_P(Cpu, RoundedSteps,
                         ::testing::ValuesIn(kernels_for({Operands::ScaledInt16, Operands::BFloat16})), kNameOfKernel);
INSTANTIATE_TEST_SUITE_P(Cpu, ConstantWeights,
                         ::testing::ValuesIn(kernels_for({Operands::ScaledInt16, Operands::BFloat16,
                                                          Operands::SplitBFloat16})),
                         kNameOfKernel);
GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(RoundedSteps);
GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(ConstantWeights);

TEST(ExactPrecision, UsesNeitherWinogradNorAMatrixUnit) {
  OneStep step;
  step.compute("Conv", {step.input({1, 96, 14, 14}), step.weights({96, 96, 3, 3})});
  setenv("FERRULE_ISA", "amx-model", 1);
  const Outcome exact = step.run({.threads = 1, .precision = Precision::Exact});
  const Outcome usual = step.run();
  unsetenv("FERRULE_ISA");
  EXPECT_NE(step_name(exact.kernels).find("|conv|"), std::string::npos) << exact.kernels;
  EXPECT_NE(exact.kernels.find("_float32)"), std::string::npos) << exact.kernels;
  EXPECT_NE(usual.kernels.find("winograd"), std::string::npos) << usual.kernels;
  EXPECT_LT(relative_error(exact.result, step.plain()), error_bound(ErrorClass::Float32));
  EXPECT_LT(relative_error(usual.result, step.plain()), error_bound(ErrorClass::Split));
}

}  // namespace
}  // namespace ferrule::testing
