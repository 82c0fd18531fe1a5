#include <cfloat>
#include <cmath>
#include <numbers>

#include "engine/cpu/tuned_test.h"
#include "kernels/elementwise.h"

namespace ferrule::testing {
namespace {

class Elementwise : public TunedTest {
 protected:
  // The largest error over [low, high], relative to the exact value, or to `floor` times |x| where that is more.
  static double worst_error(kernels::Unary function, double (*exact)(double), double low, double high,
                            double floor = 0) {
    std::vector<float> x(20001);
    for (size_t i = 0; i < x.size(); ++i)
      x[i] = static_cast<float>(std::lerp(low, high, static_cast<double>(i) / 20000));
    std::vector<float> y(x.size());
    kernels::elementwise_kernels(GetParam()).unary(function)({x.data()}, {y.data(), 0, 1, std::ssize(x)}, {});
    double worst = 0;
    for (size_t i = 0; i < x.size(); ++i) {
      const double size = std::max({std::abs(exact(x[i])), floor * std::abs(x[i]), double{FLT_MIN}});
      const double error = std::abs(y[i] - exact(x[i])) / size;
      if (!(error <= worst)) worst = error;
    }
    return worst;
  }
};
ON_EVERY_ISA(Elementwise);

TEST_P(Elementwise, FunctionsKeepTheirStatedErrors) {
  using kernels::Unary;
  EXPECT_LT(worst_error(Unary::Exp, std::exp, -103, 88.7), 3e-7);
  EXPECT_LT(worst_error(Unary::Log, std::log, 1e-3, 1e3), 3e-7);
  EXPECT_LT(worst_error(Unary::Log, std::log, 1e-44, 1e-37), 3e-7);
  EXPECT_LT(worst_error(Unary::Sigmoid, [](double x) { return 1 / (1 + std::exp(-x)); }, -80, 80), 4e-7);
  EXPECT_LT(worst_error(Unary::Tanh, std::tanh, -12, 12), 4e-7);
  EXPECT_LT(worst_error(Unary::Softplus, [](double x) { return std::log1p(std::exp(x)); }, -80, 80), 6e-7);
  EXPECT_LT(worst_error(Unary::Erf, std::erf, -6, 6), 3e-7);
  EXPECT_LT(
      worst_error(Unary::Gelu, [](double x) { return x * std::erfc(-x / std::numbers::sqrt2) / 2; }, -9, 9, 1), 3e-7);
}

TEST_P(Elementwise, SpecialValues) {
  const Tensor special = Tensor::from({7}, {0.0F, -0.0F, 1.0F, -1.0F, INFINITY, -INFINITY, NAN});
  for (const char* name : {"Abs", "Cos", "Erf", "Exp", "Gelu", "HardSigmoid", "LeakyRelu", "Log", "Neg", "Reciprocal",
                           "Relu", "Sigmoid", "Sin", "Softplus", "Sqrt", "Tanh"}) {
    SCOPED_TRACE(name);
    start();
    expect_tuned("elementwise", {add(name, {input(special)})});
  }
  for (const char* name : {"Add", "Div", "Max", "Min", "Mul", "Sub"}) {
    SCOPED_TRACE(name);
    start();
    expect_tuned("elementwise", {add(name, {input(special), input(special.reshaped({7, 1}))})});
  }
}

TEST_P(Elementwise, ComposedActivations) {
  for (const char* name : {"Gelu", "HardSwish", "Mish", "Swish"}) {
    start();
    expect_tuned("elementwise", {add(name, {input(noise({1001}, -9, 9))})}, 3e-7);
  }
  start();
  expect_tuned("elementwise", {add("Gelu", {input(noise({1001}, -9, 9))}, {{"approximate", std::string("tanh")}})},
               3e-7);
}

TEST_P(Elementwise, AnglesOfAnySize) {
  for (const float largest : {4.0F, 20000.0F, 1e30F}) {
    start();
    const EdgePtr x = input(noise({1001}, -largest, largest));
    expect_tuned("elementwise", {add("Sin", {x}), add("Cos", {x})}, 3e-7);
  }
}

TEST_P(Elementwise, ChainsWithBroadcasting) {
  const std::array names{"Add", "Max", "Min", "Mul", "Sub"};
  for (int round = 0; round < 60; ++round) {
    start();
    const Ints full{pick(1, 3), pick({1, 4, 40}), pick({1, 3, 16, 600})};
    const auto operand = [&] {
      Ints sizes(full.begin() + pick(0, 2), full.end());
      for (int64_t& size : sizes) size = pick({1, size});
      return round % 2 == 0 ? add("Tanh", {input(sizes)}) : input(sizes);
    };
    EdgePtr result = operand();
    for (int64_t length = pick(1, 16); length > 0; --length) {
      const EdgePtr other = pick(0, 4) == 0 ? result : operand();
      result = add(names[pick(0, 4)], pick(0, 1) == 0 ? std::vector{result, other} : std::vector{other, result});
      if (pick(0, 2) == 0) result = add("Sigmoid", {result});
    }
    expect_tuned("elementwise", {result}, 1e-5);
  }
}

TEST_P(Elementwise, QuantizeAndDequantizeAreExact) {
  for (const EdgePtr& zero_point : {scalar_edge<std::int8_t>(-3), scalar_edge<std::uint8_t>(200)}) {
    start();
    // Every other input is a tie.
    std::vector<float> values(1201);
    for (size_t i = 0; i < values.size(); ++i) values[i] = static_cast<float>(i) / 8 - 75;
    const EdgePtr scale = scalar_edge(0.25F);
    const EdgePtr bytes = add("QuantizeLinear", {input(Tensor::from({1201}, values)), scale, zero_point});
    expect_tuned("quantize",
                 {bytes, add("DequantizeLinear", {bytes, scale, zero_point}),
                  add("DequantizeLinear", {bytes, scalar_edge(3.0F), zero_point})},
                 0);
  }
}

TEST_P(Elementwise, RowsOfAnyLength) {
  for (const int64_t length : {2, 7, 8, 33, 64, 131, 5000}) {
    start();
    const EdgePtr x = input(noise({2, 3, length}, -4, 9));
    expect_tuned("softmax",
                 {add("Softmax", {x}), add("LayerNormalization", {x, weights({length}), weights({length})}),
                  add("RMSNormalization", {x, weights({3, length})}, {{"axis", int64_t{1}}}),
                  add("InstanceNormalization", {x, weights({3}), weights({3})}), add("LogSoftmax", {x}),
                  add("ReduceSum", {x, integers_edge({-1})}), add("ReduceMean", {x, integers_edge({0, 1})})});
  }
}

TEST_P(Elementwise, ReductionsAlongRowsAndColumns) {
  for (const char* name : {"ReduceL2", "ReduceMax", "ReduceMin", "ReduceSumSquare"}) {
    for (const float size : {1.0F, 1e-25F, 1e25F, NAN}) {
      SCOPED_TRACE(name);
      start();
      Tensor values = std::isnan(size) ? noise({2, 35, 43}) : noise({2, 35, 43}, -size, size);
      values.data<float>()[pick(0, std::ssize(values) - 1)] = size;
      const EdgePtr x = input(values);
      expect_tuned("", {add(name, {x}), add(name, {x, integers_edge({1})}), add(name, {x, integers_edge({-1})})});
    }
  }
}

TEST_P(Elementwise, GroupNormalizationByChannelAndByGroup) {
  for (const int64_t opset : {18, 21}) {
    start(opset);
    const int64_t count = opset < 21 ? 3 : 12;
    expect_tuned("group norm", {add("GroupNormalization", {input({2, 12, 5, 3}), weights({count}), weights({count})},
                                    {{"num_groups", int64_t{3}}})});
  }
}

TEST_P(Elementwise, LogSoftmaxKeepsResultsNearZero) {
  start();
  const EdgePtr logs = add("LogSoftmax", {input(Tensor::from({4, 3}, {0.0F, 30.0F, 1.0F, 0.0F, 31.0F, -INFINITY, 1.0F,
                                                                      NAN, 2.0F, 0.0F, INFINITY, 1.0F}))});
  const EdgePtr largest = add("Slice", {logs, integers_edge({1}), integers_edge({2}), integers_edge({1})});
  expect_tuned("log softmax", {logs, largest});
}

TEST_P(Elementwise, NormsOfHugeValues) {
  for (const float size : {1e20F, 1e38F}) {
    start();
    const EdgePtr x = input(noise({2, 3, 21}, -size, size / 2));
    expect_tuned("layer norm", {add("LayerNormalization", {x, weights({21}), weights({21})}),
                                add("RMSNormalization", {x, weights({21})}),
                                add("InstanceNormalization", {x, weights({3}), weights({3})})});
  }
}

TEST_P(Elementwise, AMeanOfTheLowestFloatsIsFinite) {
  start();
  const EdgePtr x = input(Tensor::from({3, 5}, Floats(15, -FLT_MAX)));
  expect_tuned("sum", {add("ReduceMean", {x, integers_edge({0})}), add("ReduceMean", {x, integers_edge({1})})}, 0);
}

TEST_P(Elementwise, MovementIsExactForEachWidth) {
  for (int round = 0; round < 40; ++round) {
    start();
    const DType dtype =
        std::array{DType::Float32, DType::Float32, DType::UInt8, DType::Float16, DType::Int64}[round % 5];
    const EdgePtr x = input(noise({2, pick({3, 5}), pick({3, 4, 37}), pick({3, 8, 35})}, 0, 250, dtype));
    Ints perm{0, 1, 2, 3};
    for (int64_t turns = pick(1, 23); turns > 0; --turns) std::ranges::next_permutation(perm);
    const Node& split = model().add.node("Split", {x}, {{"axis", pick(0, 3)}, {"num_outputs", int64_t{2}}}, 2);
    expect_tuned(
        "copy",
        {add("Transpose", {x}, {{"perm", perm}}), split.output(0), split.output(1),
         add("Pad", {x, integers_edge(pick_list(8, 0, 1))},
             {{"mode", std::string(round % 2 == 0 ? "reflect" : "constant")}}),
         add("Slice", {x, integers_edge({-1}), integers_edge({-99}), integers_edge({pick(0, 3)}), integers_edge({-2})}),
         add("Gather", {x, integers_edge({-1, 0, 1})}, {{"axis", pick(0, 1)}}),
         add("Gather", {x, scalar_edge<int64_t>(1)})},
        0);
  }
}

}  // namespace
}  // namespace ferrule::testing
