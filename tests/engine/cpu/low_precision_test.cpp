// The products on 16-bit operands, called directly, against sums in doubles.
#include <gtest/gtest.h>

#include <bit>
#include <cmath>
#include <limits>
#include <random>

#include "base/error.h"
#include "support/product_case.h"

namespace ferrule::testing {
namespace {

using kernels::LowPrecisionKernels;
using kernels::PackedMatrix;
using Floats = std::vector<float>;

constexpr float kInfinity = std::numeric_limits<float>::infinity();

float as_bfloat16(float x) {
  const auto bits = std::bit_cast<std::uint32_t>(x);
  return std::bit_cast<float>((bits + 0x7FFFU + (bits >> 16U & 1U)) & 0xFFFF0000U);
}

double distance(const Floats& found, const std::vector<double>& expected) {
  double squares = 0;
  for (size_t i = 0; i < found.size(); ++i) squares += std::pow(found[i] - expected[i], 2);
  return std::sqrt(squares);
}

std::vector<kernels::ProductKernel> low_precision_kernels() {
  // Neither of these two needs an instruction of its own.
  std::vector<kernels::ProductKernel> all =
      kernels::product_kernels(kernels::processor_features() | kernels::kAmxModel | kernels::kSpareAdders);
  std::erase_if(all,
                [](const auto& kernel) { return !std::holds_alternative<const LowPrecisionKernels*>(kernel.table); });
  return all;
}

class LowPrecision : public ::testing::TestWithParam<kernels::ProductKernel> {
 protected:
  static const LowPrecisionKernels& table() { return *std::get<const LowPrecisionKernels*>(GetParam().table); }
  static const kernels::GemmKernels& gemm() { return kernels::gemm_kernels(kernels::widest_isa(GetParam().features)); }

  static double bound() { return error_bound(GetParam().error); }

  Floats noise(int64_t count) {
    Floats values(count);
    for (float& value : values) value = std::normal_distribution<float>()(random_);
    return values;
  }

  void draw(int64_t rows, int64_t depth, int64_t columns) {
    rows_ = rows;
    depth_ = depth;
    columns_ = columns;
    a_ = noise(rows * depth);
    b_ = noise(depth * columns);
    if (GetParam().operands != kernels::Operands::SplitFloat16Weights) return;
    for (float& weight : b_) weight = std::round(weight * 256) / 256 + 0x1p-8F * (std::abs(weight) < 0x1p-9F ? 1 : 0);
  }

  bool pack() {
    PackedMatrix floats = table().source_layout(depth_, columns_, gemm());
    Floats staged(floats.size());
    floats.data = staged.data();
    gemm().pack(b_.data(), columns_, 1, floats);
    matrix_ = table().layout(depth_, columns_);
    memory_ = Tensor(DType::UInt8, {matrix_.bytes()});
    matrix_.data = memory_.data<std::uint8_t>();
    bool suits = true;
    for (int64_t block = 0; block < matrix_.blocks(); ++block) suits &= table().convert_block(floats, block, matrix_);
    return suits;
  }

  void multiply(kernels::Product product) const {
    // What an earlier step left in the scratch memory must not matter.
    Tensor scratch(DType::Float32, {matrix_.scratch_size(product.a.count)});
    std::fill_n(scratch.data<float>(), scratch.size(), std::numeric_limits<float>::quiet_NaN());
    product.scratch = scratch.data<float>();
    gemm().multiply(product);
  }

  Floats product() {
    EXPECT_TRUE(pack());
    Floats c(rows_ * columns_);
    multiply({{rows_, a_.data(), depth_}, matrix_, c.data(), columns_});
    return c;
  }

  std::vector<double> reference(float (*rounded)(float) = [](float x) { return x; }) const {
    std::vector<double> c(rows_ * columns_);
    for (int64_t row = 0; row < rows_; ++row) {
      for (int64_t k = 0; k < depth_; ++k) {
        const double x = rounded(a_[row * depth_ + k]);
        for (int64_t n = 0; n < columns_; ++n) c[row * columns_ + n] += x * rounded(b_[k * columns_ + n]);
      }
    }
    return c;
  }

  static void expect_within_bound(const Floats& found, const std::vector<double>& expected) {
    EXPECT_LE(distance(found, expected), bound() * distance(Floats(found.size()), expected));
  }

  void expect_no_worse_than_bfloat16() {
    const std::vector<double> expected = reference();
    const std::vector<double> rounded = reference(as_bfloat16);
    EXPECT_LE(distance(product(), expected), 1.01 * distance(Floats(rounded.begin(), rounded.end()), expected));
  }

  int64_t rows_ = 0;
  int64_t depth_ = 0;
  int64_t columns_ = 0;
  Floats a_;
  Floats b_;
  PackedMatrix matrix_;

 private:
  std::mt19937 random_{1};  // NOLINT(bugprone-random-generator-seed)
  Tensor memory_;
};

TEST_P(LowPrecision, KeepsItsBoundAroundTheEdgesOfTilesAndBlocks) {
  const int64_t block = table().deepest_block;
  const int64_t width = table().panel_width;
  const std::vector<int64_t> depths{1, 2, 31, 33, 64, block - 1, block, block + 1, 4 * block + 1};
  const std::vector<int64_t> widths{width - 1, width, width + 1, 15, 17, 2 * width + 9, 47};
  size_t turn = 0;
  for (const int64_t rows : {1, 2, 3, 4, 5, 6, 7, 11, 15, 16, 17, 31, 32, 33, 48, 49, 65, 13}) {
    draw(rows, depths[turn % depths.size()], widths[turn % widths.size()]);
    ++turn;
    SCOPED_TRACE(format_text("{} x {} x {}", rows_, depth_, columns_));
    const std::vector<double> expected = reference();
    // One element's rounding does not average out.
    EXPECT_LE(distance(product(), expected),
              (depth_ < 3 ? 2 : 1) * bound() * distance(Floats(expected.size()), expected));
  }
}

TEST_P(LowPrecision, AppliesTheEpilogueOnceAcrossChunksAndInPlace) {
  draw(7, 4 * table().deepest_block + 40, table().panel_width + 3);
  ASSERT_TRUE(pack());
  const Floats bias = noise(columns_);
  Floats c = noise(rows_ * columns_);
  std::vector<double> expected = reference();
  for (size_t i = 0; i < c.size(); ++i) expected[i] = std::clamp(expected[i] + bias[i % columns_] + c[i], -50.0, 60.0);
  multiply({{rows_, a_.data(), depth_}, matrix_, c.data(), columns_, {bias.data(), c.data(), -50, 60}});
  expect_within_bound(c, expected);
}

TEST_P(LowPrecision, GivesTheSameBitsHoweverItIsCutAndFromTaps) {
  constexpr int64_t kRun = 100;
  draw(19, 5 * kRun, 2 * table().panel_width + 1);
  a_[3 * depth_ + 7] = 1e30F;
  const Floats whole = product();
  std::vector<const float*> taps;
  for (int64_t k = 0; k < depth_; k += kRun) {
    for (int64_t row = 0; row < rows_; ++row) taps.push_back(&a_[row * depth_ + k]);
  }
  Floats c(whole.size());
  multiply({{.count = rows_, .taps = taps.data(), .run = kRun}, matrix_, c.data(), columns_});
  EXPECT_EQ(c, whole);
  c.assign(c.size(), 0);
  for (const auto& [top, count] : {std::pair<int64_t, int64_t>{0, 1}, {1, 5}, {6, 13}}) {
    for (const auto& [first, last] : {std::pair{int64_t{0}, matrix_.panel_width}, {matrix_.panel_width, columns_}}) {
      multiply({{count, &a_[top * depth_], depth_}, matrix_, &c[top * columns_], columns_, {}, first, last});
    }
  }
  EXPECT_EQ(c, whole);
}

TEST_P(LowPrecision, KeepsInfinitiesAndNaNsToTheirRows) {
  draw(9, 300, 70);
  a_[1 * depth_ + 5] = kInfinity;
  a_[2 * depth_ + 299] = -kInfinity;
  a_[3 * depth_ + 100] = std::bit_cast<float>(0x7FFFFFFF);
  a_[4 * depth_ + 101] = std::bit_cast<float>(0x7F800001);
  b_[5 * columns_ + 3] = 0;
  b_[5 * columns_ + 4] = -0x1p-20F;
  Floats found = product();
  std::vector<double> expected = reference();
  for (size_t i = 0; i < found.size(); ++i) {
    if (std::isfinite(expected[i])) continue;
    ASSERT_TRUE(found[i] == expected[i] || (std::isnan(found[i]) && std::isnan(expected[i]))) << i << ": " << found[i];
    expected[i] = found[i] = 0;
  }
  expect_within_bound(found, expected);
}

TEST_P(LowPrecision, KeepsItsBoundAtAnySize) {
  for (const float size : {0.0F, 1e-30F, 1e-16F, 1e-8F, 1e8F, 1e16F, 1e30F}) {
    SCOPED_TRACE(size);
    draw(3, 200, 40);
    for (float& value : a_) value *= size;
    expect_within_bound(product(), reference());
  }
}

// A row and a column that point the same way give the largest sums that integers can meet.
TEST_P(LowPrecision, DoesNotOverflowOnEqualElements) {
  for (const int64_t depth : {4, 5, 64, 256}) {
    draw(2, depth, 20);
    std::ranges::fill(a_, -3.0F);
    std::ranges::fill(b_, 0.75F);
    expect_within_bound(product(), reference());
  }
}

TEST_P(LowPrecision, IsNoWorseThanBFloat16WithOutliersOrFeaturesInDifferentUnits) {
  draw(16, 256, 64);
  for (int64_t row = 0; row < rows_; ++row) a_[row * depth_ + 9] *= 1000;
  expect_no_worse_than_bfloat16();
  if (GetParam().operands == kernels::Operands::SplitFloat16Weights) return;
  draw(16, 256, 64);
  for (int64_t k = 0; k < depth_; ++k) {
    const float unit = std::pow(10.0F, static_cast<float>(k % 13 - 6));
    for (int64_t row = 0; row < rows_; ++row) a_[row * depth_ + k] *= unit;
    for (int64_t n = 0; n < columns_; ++n) b_[k * columns_ + n] /= unit;
  }
  expect_no_worse_than_bfloat16();
}

TEST_P(LowPrecision, RefusesWeightsThatItCannotHoldOrKeepsThem) {
  for (const float weight : {kInfinity, std::numeric_limits<float>::quiet_NaN(), 3e38F}) {
    draw(1, 70, 20);
    a_[33] = 0.5F;
    b_[33 * columns_ + 19] = weight;
    if (!pack()) continue;
    const float found = product().back();
    EXPECT_TRUE(std::isnan(weight) ? std::isnan(found) : found >= 0.49F * weight) << weight << " gives " << found;
  }
}

INSTANTIATE_TEST_SUITE_P(Cpu, LowPrecision, ::testing::ValuesIn(low_precision_kernels()),
                         [](const auto& test) { return test.param.name(); });
GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(LowPrecision);

}  // namespace
}  // namespace ferrule::testing
