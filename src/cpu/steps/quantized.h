// How a Conv or a MatMul says that it runs on integers.
#pragma once

#include <optional>

#include "cpu/lowering.h"

namespace ferrule::cpu {

// An integer product still takes floats, and quantises them itself. This attribute has the scale and the zero point
// for unsigned bytes, or is empty where they come from the range of each input, as DynamicQuantizeLinear's do.
constexpr std::string_view kInputQuantization = "ferrule.input_quantization";

inline bool is_integer_product(const Node& node) {
  return node.attributes.has(kInputQuantization);
}

// The one constant scale and zero point of a QuantizeLinear or DequantizeLinear between float32 and bytes.
std::optional<kernels::ByteScale> byte_scale_of(const Node& node);

// Constant bytes with a scale and a zero point for each column or filter.
struct ByteWeights {
  Tensor bytes;
  bool has_columns_first;
  std::vector<float> scales;
  std::vector<int64_t> zero_points;
};

// Nothing unless the second input of the Conv or MatMul is such weights, dequantised.
std::optional<ByteWeights> byte_weights_of(const Node& product);

}  // namespace ferrule::cpu
