// What the quantised steps can take, for the rewrites that choose them.
#pragma once

#include <numeric>
#include <optional>

#include "cpu/packing.h"
#include "kernels/integer.h"

namespace ferrule::cpu {

// Sums of so many products of bytes cannot overflow 32 bits, so they are the same as integers and as real numbers.
constexpr int64_t kDeepestExactSum = INT32_MAX / (255 * 255);

// The one constant scale and zero point of a QuantizeLinear or DequantizeLinear between float32 and bytes.
std::optional<kernels::ByteScale> byte_scale_of(const Node& node);

// The n-bit kernels need blocks of whole words that divide the depth, so they may repeat a model's scale for several
// smaller blocks. It is 0 where there are none such.
inline int64_t kernel_block_depth(int64_t depth, int64_t block_size) {
  const int64_t block = std::gcd(std::gcd(depth, block_size), 256);
  return block >= 8 ? block : 0;
}

}  // namespace ferrule::cpu
