// Chooses the products that run on quantised weights, and turns the rest of a quantised model into floats.
#include "cpu/steps/quantized.h"

#include "cpu/operators/quantized.h"
#include "cpu/rewrites/building.h"

namespace ferrule::cpu {
namespace {

enum : passes::Capture { kInput, kWeights, kTranspose, kScales };

// The axis that a DequantizeLinear of constants has its scales along.
int64_t scale_axis(const Node& dequantize) {
  const auto axis = dequantize.attributes.get<int64_t>("axis");
  return axis < 0 ? axis + static_cast<int64_t>(shape_of(dequantize.input(0)).rank()) : axis;
}

int64_t block_size_of(const Node& dequantize) {
  return dequantize.attributes.get<int64_t>("block_size");
}

bool has_constant_operands(const Node& dequantize) {
  return is_float(dequantize.output()) && is_filled_constant(dequantize.input(0)) &&
         (!dequantize.input(2) || is_filled_constant(dequantize.input(2)));
}

// Whether its scales and its zero points are each one, or one for each place along `axis`.
bool has_scales_along(const Match& match, int64_t axis) {
  const Node& dequantize = match.node(kWeights);
  const auto fits = [&](const EdgePtr& values) {
    const int64_t count = values ? shape_of(values).element_count() : 1;
    return count == 1 || (scale_axis(dequantize) == axis && count == shape_of(dequantize.input(0))[axis]);
  };
  return block_size_of(dequantize) == 0 && fits(match[kScales]) && fits(dequantize.input(2));
}

// The float input of the DynamicQuantizeLinear whose three results this dequantises, or null.
EdgePtr dynamic_source(const Node& dequantize) {
  const Node* quantize = producer_of(dequantize.input(0), "DynamicQuantizeLinear");
  if (quantize == nullptr || quantize->outputs() != dequantize.inputs()) return nullptr;
  return is_float(quantize->input(0)) ? quantize->input(0) : nullptr;
}

bool suits_int8(Match& match) {
  const Node& node = *match.root;
  const Node& dequantize = match.node(kWeights);
  if (!has_constant_operands(dequantize) || !types::kBytes.contains(dequantize.input(0)->fact.dtype)) {
    return match.decline("its weights are not constant bytes that dequantise to float32");
  }
  const Shape shape = shape_of(dequantize.input(0));
  if (node.is("Conv")) {
    if (shape.rank() < 3 || rank_of(node.output()).value_or(6) > 5)
      return match.decline("it has over three spatial axes");
    if (node.input(2) && !is_float_constant(node.input(2))) return match.decline("its bias is not a constant");
  } else if (shape.rank() != 2) {
    return match.decline("its weights are not one matrix");
  }
  const int64_t axis = node.is("Conv") || match[kTranspose] ? 0 : 1;
  if (!has_scales_along(match, axis)) return match.decline("the weights' scales do not run along their columns");
  if (shape.element_count() / shape[axis] > kDeepestExactSum) return match.decline("its sums could overflow 32 bits");
  return (is_float(node.output()) && (byte_scale_of(match.node(kInput)) || dynamic_source(match.node(kInput)))) ||
         match.decline("its input has neither one constant scale nor that of a DynamicQuantizeLinear");
}

EdgePtr add_int8_product(const Match& match, const Builder& add) {
  const Node& node = *match.root;
  const Node& weights = match.node(kWeights);
  Attributes attributes = node.is("Conv") ? attributes_for(kNhwcInt8Conv, node) : Attributes();
  const std::optional<kernels::ByteScale> scale = byte_scale_of(match.node(kInput));
  if (scale) set_scale(attributes, "input", *scale);
  if (match[kTranspose]) attributes.set("transposed_weights", int64_t{1});
  const std::vector<EdgePtr> inputs{scale ? match[kInput] : dynamic_source(match.node(kInput)),
                                    weights.input(0),
                                    node.input(2),
                                    nullptr,
                                    match[kScales],
                                    weights.input(2)};
  return node.is("Conv") ? add_nhwc(add, node, kNhwcInt8Conv, inputs, attributes)
                         : add_internal(add, node, kInt8Dense, inputs, attributes);
}

// Attention's scores and its mixing of values, in a model that quantises both.
bool multiplies_activations(Match& match) {
  if (!byte_scale_of(*match.root) || !byte_scale_of(match.node(kInput)) || !byte_scale_of(match.node(kWeights)) ||
      rank_of(match[kWeights]).value_or(0) < 2) {
    return false;
  }
  const Dim& depth = match[kWeights]->fact.dims->end()[-2];
  return (depth.is_number() && depth.number() <= kDeepestExactSum) || match.decline("its sums could overflow 32 bits");
}

EdgePtr add_linear_matmul(const Match& match, const Builder& add) {
  std::vector<EdgePtr> inputs;
  for (const Node* node : {&match.node(kInput), &match.node(kWeights), match.root}) {
    const auto [scale, zero_point] = constants_for(byte_scale_of(*node).value());
    if (node != match.root) inputs.push_back(node->input(0));
    inputs.insert(inputs.end(), {scale, zero_point});
  }
  return add("QLinearMatMul", inputs);
}

// With few channels, a vector of bytes would be nearly empty.
bool pools_many_channels(Match& match) {
  const Node& node = *match.root;
  const size_t rank = rank_of(node.output()).value_or(0);
  if (node.outputs().size() != 1 || rank < 3 || rank > 5) return false;
  const Dim& channels = (*node.output()->fact.dims)[1];
  return !channels.is_number() || channels.number() >= 8;
}

bool is_byte_max_pool(const Node& node) {
  return node.is("MaxPool") && types::kBytes.contains(node.output()->fact.dtype);
}

EdgePtr add_byte_max_pool(const Match& match, const Builder& add) {
  const Node& node = *match.root;
  return add_nhwc(add, node, kNhwcInt8MaxPool, {node.input(0)}, attributes_for(kNhwcInt8MaxPool, node));
}

int64_t bits_of(DType dtype) {
  if (dtype == DType::Int2 || dtype == DType::UInt2) return 2;
  return dtype == DType::Int4 || dtype == DType::UInt4 ? 4 : types::kBytes.contains(dtype) ? 8 : 0;
}

bool suits_blocks(Match& match) {
  const Node& dequantize = match.node(kWeights);
  // A known shape shows that the rule has checked the sizes of the scales.
  if (!has_constant_operands(dequantize) || bits_of(dequantize.input(0)->fact.dtype) == 0 ||
      !match[kWeights]->fact.has_rank(2) || !is_float(match.root->output())) {
    return match.decline("its weights are not a constant matrix of 2, 4 or 8 bits that dequantises to float32");
  }
  const Shape shape = shape_of(dequantize.input(0));
  const int64_t depth_axis = match[kTranspose] ? 1 : 0;
  const int64_t block = block_size_of(dequantize);
  if (block > 0 ? scale_axis(dequantize) != depth_axis : !has_scales_along(match, 1 - depth_axis)) {
    return match.decline("its scales are neither for blocks of the depth nor for whole columns");
  }
  if (block == 0 && shape.element_count() < kFewestNarrowWeights)
    return match.decline("so few weights are faster as floats");
  return kernel_block_depth(shape[depth_axis], block > 0 ? block : shape[depth_axis],
                            bits_of(dequantize.input(0)->fact.dtype)) > 0 ||
         match.decline("its depth or its block size does not fill whole words");
}

EdgePtr add_blocked_product(const Match& match, const Builder& add) {
  const Node& weights = match.node(kWeights);
  const Shape shape = shape_of(weights.input(0));
  const int64_t depth = shape[match[kTranspose] ? 1 : 0];
  return add_internal(add, *match.root, kNBitDense,
                      {match.root->input(0), weights.input(0), nullptr, nullptr, match[kScales], weights.input(2)},
                      {{"depth", depth},
                       {"columns", shape.element_count() / depth},
                       {"bits", bits_of(weights.input(0)->fact.dtype)},
                       {"block_size", block_size_of(weights) > 0 ? block_size_of(weights) : depth},
                       {"layout", std::string(match[kTranspose] ? "columns" : "rows")}});
}

// The inputs of MatMulNBits. MatMulBnb4 has the first three.
enum : size_t { kA, kCodes, kCodeScales, kZeroPoints, kGroups, kBias };

bool is_matmul_nbits(const Node& node) {
  return node.is("MatMulNBits", kMicrosoftDomain) || node.is("MatMulBnb4", kMicrosoftDomain);
}

bool suits_packed_blocks(Match& match) {
  const Node& node = *match.root;
  // A known rank shows that the rule has checked the sizes of the weights.
  if (!is_float(node.output()) || !rank_of(node.output())) return match.decline("it is not float32 of a known rank");
  const auto is_fixed = [&](size_t input) { return !node.input(input) || is_filled_constant(node.input(input)); };
  if (!is_fixed(kCodes) || !is_fixed(kZeroPoints) || !is_fixed(kBias))
    return match.decline("its weights are not constants");
  if (node.input(kGroups)) return match.decline("it has g_idx");
  if (!node.attributes.flag("transB", true)) return match.decline("its weights are not transposed");
  return kernel_block_depth(node.attributes.get<int64_t>("K"), node.attributes.get<int64_t>("block_size"),
                            node.attributes.integer("bits", 4)) > 0 ||
         match.decline("its depth does not fill whole words");
}

EdgePtr add_packed_product(const Match& match, const Builder& add) {
  const Node& node = *match.root;
  return add_internal(
      add, node, kNBitDense,
      {node.input(kA), node.input(kCodes), node.input(kBias), nullptr, match[kScales], node.input(kZeroPoints)},
      {{"depth", node.attributes.get<int64_t>("K")},
       {"columns", node.attributes.get<int64_t>("N")},
       {"bits", node.attributes.integer("bits", 4)},
       {"rounds_rows", int64_t{node.attributes.integer("accuracy_level", 0) == 4}},
       {"block_size", node.attributes.get<int64_t>("block_size")},
       {"layout", std::string(!node.attributes.has("quant_type")   ? "packed"
                              : node.attributes.flag("quant_type") ? "nf4"
                                                                   : "fp4")}});
}

bool has_one_scale(Match& match) {
  const Node& dequantize = match.node(kWeights);
  return block_size_of(dequantize) == 0 && number_of(dequantize.input(1)) &&
         (!dequantize.input(2) || number_of(dequantize.input(2)));
}

// An embedding table stays in bytes if only the rows that are looked up are dequantised.
EdgePtr gather_first(const Match& match, const Builder& add) {
  const Node& dequantize = match.node(kWeights);
  const auto scalar = [](const EdgePtr& edge) {
    return edge ? Edge::constant(edge->constant()->reshaped({})) : nullptr;
  };
  const EdgePtr rows = add.like(*match.root, {dequantize.input(0), match.root->input(1)}, match.root->attributes);
  return add.like(dequantize, {rows, scalar(dequantize.input(1)), scalar(dequantize.input(2))}, dequantize.attributes);
}

bool is_round_trip(Match& match) {
  const std::optional<kernels::ByteScale> there = byte_scale_of(match.node(kInput));
  const std::optional<kernels::ByteScale> back = byte_scale_of(*match.root);
  return there && back && there->scale == back->scale && there->zero_point == back->zero_point;
}

EdgePtr merge_round_trip(const Match& match, const Builder& add) {
  const EdgePtr& real = match.node(kInput).input(0);
  const kernels::ByteScale scale = byte_scale_of(*match.root).value();
  const auto zero_point = static_cast<float>(scale.zero_point);
  const Attributes attributes{{"scale", scale.scale}, {"low", -zero_point}, {"high", 255 - zero_point}};
  return add.node("FakeQuantize", {real}, attributes, 1, kInternalDomain).output();
}

}  // namespace

Rewrites quantized_rewrites() {
  const Pattern input = op("DequantizeLinear", {}).as(kInput).shared();
  const Pattern weights = op("DequantizeLinear", {constant(), stored_constant(kScales)}).as(kWeights).shared();
  return {
      {op("MatMul", {input, maybe_transposed(weights, kTranspose)}), suits_int8, add_int8_product, "int8 product"},
      {op("Conv", {input, weights}), suits_int8, add_int8_product, "int8 convolution"},
      {op("MatMul", {any(), maybe_transposed(weights, kTranspose)}), suits_blocks, add_blocked_product,
       "n-bit product"},
      packed_product_rewrites().front(),
      {op("QuantizeLinear", {op("MatMul", {input, op("DequantizeLinear", {}).as(kWeights).shared()})}),
       multiplies_activations, add_linear_matmul, "int8 product", "its operands do not each have one constant scale"},
      {op_where(is_byte_max_pool, {}), pools_many_channels, add_byte_max_pool, "NHWC pool",
       "it has few channels, a second output or over three spatial axes"},
      {op("Gather", {weights}), has_one_scale, gather_first, "quantised table", "it has more than one scale"},
  };
}

Rewrites packed_product_rewrites() {
  return {{op_where(is_matmul_nbits, {any(), any(), stored_constant(kScales)}), suits_packed_blocks, add_packed_product,
           "n-bit product"}};
}

Rewrites dequantizing_rewrites() {
  return {{op("DequantizeLinear", {constant()}), passes::always, fold_root, "constant weights", kNotFoldable}};
}

Rewrites round_trip_rewrites() {
  return {{op("DequantizeLinear", {op("QuantizeLinear", {}).as(kInput).shared()}), is_round_trip, merge_round_trip,
           "quantisation round trip", "the two nodes do not have the same one constant scale and zero point"}};
}

}  // namespace ferrule::cpu
