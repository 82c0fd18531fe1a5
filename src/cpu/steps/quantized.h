// What the quantised steps can take, for the rewrites that choose them.
#pragma once

#include <numeric>
#include <optional>

#include "cpu/packing.h"
#include "kernels/bytes.h"

namespace ferrule::cpu {

// Sums of so many products of bytes cannot overflow 32 bits, so they are the same as integers and as real numbers.
constexpr int64_t kDeepestExactSum = INT32_MAX / (255 * 255);

// The one constant scale and zero point of a QuantizeLinear or DequantizeLinear between float32 and bytes.
std::optional<kernels::ByteScale> byte_scale_of(const Node& node);

// The scale and the zero point as such a node takes them.
std::pair<EdgePtr, EdgePtr> constants_for(kernels::ByteScale scale);

// Whether a scale or a zero point is omitted, or is one number that adds no axes to a list.
inline bool is_single(const EdgePtr& edge) {
  return !edge || (edge->fact.dims && edge->fact.dims->size() <= 1 && product(*edge->fact.dims).is(1));
}

// For ConvInteger, MatMulInteger and their QLinear forms: bytes, with one scale and zero point for the input, and one
// or a list for the weights.
bool suits_integer_kernels(const Node& node);

// The n-bit kernels need blocks of whole words that divide the depth, so they may repeat a model's scale for several
// smaller blocks. It is 0 where there are none such.
inline int64_t kernel_block_depth(int64_t depth, int64_t block_size, int64_t bits) {
  const int64_t block = std::gcd(std::gcd(depth, block_size), 256);
  return block >= std::max<int64_t>(8, 32 / bits) ? block : 0;
}

}  // namespace ferrule::cpu
