// The internal operators that the CPU backend's rewrites make. A lowered graph says all that its steps do in these
// operators' inputs and attributes; `ferrule inspect --dot --optimized` draws it.
#pragma once

#include "graph/query.h"
#include "ops/table.h"

namespace ferrule::cpu {

// Each fused product computes activation(product(input, weights) + bias + residual).
constexpr const char* kDense = "Dense";
constexpr const char* kInt8Dense = "Int8Dense";
constexpr const char* kNBitDense = "NBitDense";
constexpr const char* kNhwcConv = "NhwcConv";
constexpr const char* kNhwcConvTranspose = "NhwcConvTranspose";
constexpr const char* kNhwcInt8Conv = "NhwcInt8Conv";

// A depthwise convolution, with a pointwise one before it, after it or both.
constexpr const char* kNhwcSeparableConv = "NhwcSeparableConv";
constexpr const char* kNhwcAveragePool = "NhwcAveragePool";
constexpr const char* kNhwcMaxPool = "NhwcMaxPool";
constexpr const char* kNhwcLrn = "NhwcLRN";
// MatMul(a, Transpose(b)), which packs b from any order.
constexpr const char* kTransposedMatMul = "TransposedMatMul";
constexpr const char* kElementwiseChain = "ElementwiseChain";

// The inputs of a fused product. All but the input and the residual are constants. The bias has one float for each
// column or filter, and the residual may broadcast.
struct ProductInput {
  enum : size_t { kInput, kWeights, kBias, kResidual, kWeightScales, kWeightZeroPoints };
};

// Those of NhwcSeparableConv. The first four are as a fused product's, with the depthwise layer's weights and bias. The
// residual is added to the last pointwise layer, and does not broadcast.
struct SeparableInput : ProductInput {
  enum : size_t { kExpandWeights = kResidual + 1, kExpandBias, kProjectWeights, kProjectBias };
};

// The attribute `method` of NhwcConv.
enum class ConvolutionMethod { Direct, Depthwise, Winograd };
ConvolutionMethod method_of(const Attributes& attributes);
std::string to_string(ConvolutionMethod method);

inline bool is_internal(const Node& node, std::string_view type) {
  return node.is(type, kInternalDomain);
}
bool is_fused_product(const Node& node);
// The size of the last axis of a fused product's result, before any residual.
int64_t columns_of(const Node& product);

// What a table of names has for this one.
template <class Entry, size_t kCount>
std::optional<Entry> look_up(const std::pair<std::string_view, Entry> (&table)[kCount], std::string_view name) {
  for (const auto& [key, entry] : table) {
    if (key == name) return entry;
  }
  return std::nullopt;
}

// An operator that only a tuned step runs. Its oracle is the nodes that it replaced.
class LoweredOperator : public Operator {
 public:
  void infer_types(const Inference& node) const override { node.set_dtype(0, node.check_dtype(0, DType::Float32)); }
  void run(const Call& /*call*/) const override { unsupported("it has no plain kernel"); }
};

OperatorFamily internal_operators();

// The parts of that family.
OperatorFamily product_operators();
OperatorFamily nhwc_pool_operators();
OperatorFamily chain_operators();

}  // namespace ferrule::cpu
