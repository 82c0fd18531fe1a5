// The internal operators on bytes, beside the two fused products, and the attributes that they share.
#pragma once

#include "cpu/operators/operators.h"
#include "kernels/bytes.h"

namespace ferrule::cpu {

// QuantizeLinear(activation(f(DequantizeLinear(a), DequantizeLinear(b)))), where f is Add, Sub or Mul. An operand
// without a scale is floats already.
constexpr const char* kInt8Binary = "Int8Binary";
// Any function of one byte, as a table.
constexpr const char* kInt8Table = "Int8Table";
// The mean over the last `axes` axes, which stay.
constexpr const char* kInt8Mean = "Int8Mean";
constexpr const char* kNhwcInt8MaxPool = "NhwcInt8MaxPool";
constexpr const char* kNhwcInt8AveragePool = "NhwcInt8AveragePool";
// Cast(ConvInteger(...) + bias) * factor, and the same for MatMulInteger. Any input may be computed.
constexpr const char* kScaledConvInteger = "ScaledConvInteger";
constexpr const char* kScaledMatMulInteger = "ScaledMatMulInteger";

// The first four are the standard operator's. The others have one number, or one for each column or filter.
struct ScaledInput {
  enum : size_t { kInput, kWeights, kInputZeroPoint, kWeightZeroPoints, kFactors, kBias };
};

inline bool is_int8_product(const Node& node) {
  return is_internal(node, kInt8Dense) || is_internal(node, kNhwcInt8Conv);
}

// The attributes ROLE_scale, ROLE_zero_point and ROLE_is_signed.
std::optional<kernels::ByteScale> scale_of(const Attributes& attributes, const std::string& role);
void set_scale(Attributes& attributes, const std::string& role, kernels::ByteScale scale);

// The scale of the role "output", with the bounds that the activation, which must be a clamp, comes to.
kernels::ByteRounding rounding_of(const Attributes& attributes);

OperatorFamily quantized_operators();

}  // namespace ferrule::cpu
