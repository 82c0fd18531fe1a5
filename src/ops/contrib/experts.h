// ExpertProduct is what MoE and QMoE expand into, besides standard operators. With x of [tokens, 1 or k, depth] and
// experts of [tokens, k]:
//
//   y[t, i] = x[t, i] * Transpose(weights[experts[t, i]]) + bias[experts[t, i]]
//
// Weights are [experts, columns, depth]. With the attribute `bits` they are packed codes as MatMulNBits has them, and
// have scales of [experts, columns] or [experts, columns, blocks]. Zero points are packed along the scales' last axis.
#pragma once

#include "base/tensor.h"

namespace ferrule::contrib::expert_product {

constexpr const char* kName = "ExpertProduct";

enum Input : size_t { kX, kExperts, kWeights, kBias, kScales, kZeroPoints };

// One expert's, as floats in the shape of its scales. `packed` holds the zero points of all.
Tensor zero_points_of(const TensorView& packed, const Shape& scales, int64_t bits, int64_t expert);

}  // namespace ferrule::contrib::expert_product
