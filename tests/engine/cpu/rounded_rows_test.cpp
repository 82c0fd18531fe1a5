// The products that round their rows to bytes, for MatMulNBits with an accuracy_level of 4.
#include <gtest/gtest.h>

#include <cmath>

#include "base/convert.h"
#include "ferrule/session.h"
#include "support/product_case.h"
#include "support/test_model.h"

namespace ferrule::testing {
namespace {

std::vector<kernels::ProductKernel> rounding_kernels() {
  std::vector<kernels::ProductKernel> all =
      kernels::product_kernels(kernels::processor_features() | kernels::kAmxModel);
  std::erase_if(all, [](const auto& kernel) { return kernel.operands != kernels::Operands::RoundedRows; });
  return all;
}

class RoundedRows : public ::testing::TestWithParam<kernels::ProductKernel> {
 protected:
  int64_t pick(const Ints& choices) { return choices[random_() % choices.size()]; }

  Tensor noise(const Shape& shape, float low, float high, DType dtype = DType::Float32) {
    Tensor tensor(DType::Float32, shape);
    std::generate_n(tensor.data<float>(), tensor.size(),
                    [&] { return std::uniform_real_distribution(low, high)(random_); });
    return converted(tensor, dtype);
  }

  // Numbers that lose nothing: each run of 32 is bytes up to 127, times a power of two.
  Tensor whole_rows(int64_t rows, int64_t depth) {
    Tensor x = converted(noise({rows, depth}, -127, 127, DType::Int8), DType::Float32);
    for (float* run = x.data<float>(); run < x.data<float>() + x.size(); run += 32) {
      run[random_() % 32] = static_cast<float>(pick({-127, 127}));
      std::transform(run, run + 32, run,
                     [shift = pick({-7, -6, -5})](float code) { return std::ldexp(code, static_cast<int>(shift)); });
    }
    return x;
  }

  // The distance from the plain path's result, as a share of its length.
  static double error_of(const std::vector<std::byte>& model, const NamedValues& inputs, bool rounds = true) {
    std::string kernel;
    const RunOptions profile{.on_step = [&](const StepTiming& step) { kernel = step.kernel; }};
    const Tensor found = Session::from_bytes(model, {.threads = 1}).run(inputs, profile)[0].tensor();
    EXPECT_EQ(kernel.find(GetParam().name()) != std::string::npos, rounds) << kernel;
    EXPECT_TRUE(identical(found, Session::from_bytes(model, {.threads = 3}).run(inputs)[0].tensor()));
    const Tensor expected = Session::from_bytes(model, {.threads = 1, .optimize = false}).run(inputs)[0].tensor();
    double errors = 0;
    double squares = 0;
    for (size_t i = 0; i < expected.size(); ++i) {
      errors += std::pow(found.data<float>()[i] - expected.data<float>()[i], 2);
      squares += std::pow(expected.data<float>()[i], 2);
    }
    return std::sqrt(errors / squares);
  }

  std::mt19937 random_{1};  // NOLINT(bugprone-random-generator-seed)
  const KernelChoice choice_{GetParam()};
};

TEST_P(RoundedRows, RowsThatAreBytesAlreadyLoseNothing) {
  for (int64_t round = 0; round < 90; ++round) {
    const int64_t rows = round < 36 ? round + 1 : pick({1, 1, 2, 70});
    const auto [bits, block, blocks, columns] =
        std::tuple{pick({2, 4, 4, 8}), pick({32, 32, 64, 128}), pick({1, 2, 3, 13}), pick({7, 16, 33, 64, 131})};
    SCOPED_TRACE(format_text("{} x {} blocks of {} x {}, in {} bits", rows, blocks, block, columns, bits));
    const auto bytes = [&](const Shape& shape) { return Edge::constant(noise(shape, 0, 255.9F, DType::UInt8)); };
    // Numbers that fit 16 bits are stored so.
    const auto numbers = [&, shape = Shape{columns, blocks}](float largest) {
      const DType dtype = std::array{DType::Float32, DType::Float16, DType::BFloat16}[random_() % 3];
      return Edge::constant(converted(noise(shape, -1, largest, dtype), DType::Float32));
    };
    const EdgePtr zero_points = round % 3 == 0   ? nullptr
                                : round % 3 == 1 ? bytes({columns, ceil_divide(blocks * bits, 8)})
                                                 : numbers(3);
    TestModel model;
    const std::vector<EdgePtr> inputs{model.input("x", DType::Float32, {rows, blocks * block}),
                                      bytes({columns, blocks, block * bits / 8}),
                                      numbers(1),
                                      zero_points,
                                      nullptr,
                                      Edge::constant(noise({columns}, -9, 9))};
    const Attributes attributes{
        {"K", blocks * block}, {"N", columns}, {"bits", bits}, {"block_size", block}, {"accuracy_level", int64_t{4}}};
    model.output("y",
                 model.add("Abs", {model.add.node("MatMulNBits", inputs, attributes, 1, kMicrosoftDomain).output()}));
    EXPECT_LT(error_of(model.bytes(), {{"x", whole_rows(rows, blocks * block)}}), 2e-6);
  }
}

TEST_P(RoundedRows, OtherRowsKeepToTheStatedError) {
  for (const int64_t rows : {1, 40}) {
    const ProductCase product = product_case(GetParam().operands, rows, 512, 200, random_);
    EXPECT_LT(error_of(product.model, product.inputs), error_bound(GetParam().error));
  }
}

TEST_P(RoundedRows, ExactPrecisionDoesNotRound) {
  setenv("FERRULE_PRECISION", "exact", 1);
  const ProductCase product = product_case(GetParam().operands, 3, 128, 40, random_);
  EXPECT_LT(error_of(product.model, product.inputs, false), 1e-6);
}

TEST_P(RoundedRows, WhatIsNotFiniteSpoilsOnlyItsRow) {
  for (const float bad : {NAN, INFINITY}) {
    const ProductCase product = product_case(GetParam().operands, 20, 64, 9, random_);
    Tensor x = noise({20, 64}, -1, 1);
    std::fill_n(x.data<float>(), 64, 0.0F);
    x.data<float>()[64 + 37] = bad;
    const Tensor y = Session::from_bytes(product.model).run({{"x", x}})[0].tensor();
    for (size_t i = 0; i < y.size(); ++i) {
      EXPECT_EQ(std::isfinite(y.data<float>()[i]), i / 9 != 1) << i;
      EXPECT_EQ(y.data<float>()[i] == 0, i / 9 == 0) << i;
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Cpu, RoundedRows, ::testing::ValuesIn(rounding_kernels()),
                         [](const auto& test) { return test.param.name(); });

}  // namespace
}  // namespace ferrule::testing
