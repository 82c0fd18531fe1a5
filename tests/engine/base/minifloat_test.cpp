#include "base/minifloat.h"

#include <gtest/gtest.h>

#include <bit>
#include <cmath>
#include <numeric>

namespace ferrule {
namespace {

constexpr DType kHalves[] = {DType::Float16, DType::BFloat16};

std::vector<float> every_half(DType dtype) {
  std::vector<std::uint16_t> codes(1U << 16U);
  std::iota(codes.begin(), codes.end(), 0);
  std::vector<float> values(codes.size());
  widen_halves(dtype, codes.data(), values.data(), std::ssize(codes));
  return values;
}

TEST(Halves, WidenAsTheGeneralDecoderDoes) {
  for (const DType dtype : kHalves) {
    std::uint16_t code = 0;
    for (const float found : every_half(dtype)) {
      const double expected = decode_minifloat(dtype, code++);
      ASSERT_TRUE(std::isnan(expected) ? std::isnan(found) : found == expected) << found << " for " << expected;
      ASSERT_EQ(std::signbit(found), std::signbit(expected));
    }
  }
}

TEST(Halves, NarrowAsTheGeneralEncoderDoesAroundEveryTie) {
  // Every float whose low 12 bits are 0 includes all ties of both types, subnormal ones too.
  std::vector<float> values;
  for (std::uint32_t high = 0; high < 1U << 20U; ++high) {
    for (const std::uint32_t low : {0U, 1U, 0xFFFU}) values.push_back(std::bit_cast<float>(high << 12U | low));
  }
  std::vector<std::uint16_t> codes(values.size());
  for (const DType dtype : kHalves) {
    narrow_to_halves(dtype, values.data(), codes.data(), std::ssize(values));
    for (size_t i = 0; i < values.size(); ++i) {
      if (codes[i] != encode_minifloat(dtype, values[i], {})) FAIL() << to_string(dtype) << " of " << values[i];
    }
  }
}

}  // namespace
}  // namespace ferrule
