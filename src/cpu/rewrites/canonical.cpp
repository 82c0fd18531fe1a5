// Spells float32 operators in terms of the fewer ones that have tuned kernels.
#include <array>
#include <cmath>
#include <numeric>

#include "base/parts.h"
#include "cpu/rewrites/building.h"
#include "ops/window.h"

namespace ferrule::cpu {
namespace {

bool is_float_node(Match& match) {
  return (is_float(match.root->input(0)) && is_float(match.root->output())) || match.decline("it is not float32");
}

bool can_split_gemm(Match& match) {
  const Node& node = *match.root;
  if (!is_float_node(match)) return false;
  if (rank_of(node.input(0)) != 2U || rank_of(node.input(1)) != 2U || rank_of(node.output()) != 2U) {
    return match.decline("its operands are not known to be matrices");
  }
  // Add would let a C that is too large grow the result, where Gemm refuses it.
  const EdgePtr& c = node.input(2);
  const auto fits = [&](size_t from_end) {
    const Dims& sizes = *c->fact.dims;
    if (from_end >= sizes.size()) return true;
    const Dim& size = sizes[sizes.size() - 1 - from_end];
    return size.is(1) || surely_equal(size, (*node.output()->fact.dims)[1 - from_end]);
  };
  return !c || (rank_of(c).value_or(3) <= 2 && fits(0) && fits(1)) || match.decline("C is not known to fit the result");
}

// Gemm(a, b, c) = MatMul(a', b') * alpha + c * beta. The fused product takes all but a' back in.
EdgePtr split_gemm(const Match& match, const Builder& add) {
  const Node& node = *match.root;
  const auto operand = [&](size_t index, std::string_view flag) {
    return node.attributes.flag(flag) ? add("Transpose", {node.input(index)}, {{"perm", Ints{1, 0}}})
                                      : node.input(index);
  };
  const auto scaled = [&](const EdgePtr& edge, float factor) {
    return factor == 1 ? edge : add("Mul", {edge, scalar_edge(factor)});
  };
  EdgePtr product =
      scaled(add("MatMul", {operand(0, "transA"), operand(1, "transB")}), node.attributes.get<float>("alpha"));
  const float beta = node.attributes.get<float>("beta");
  if (!node.input(2) || beta == 0) return product;
  return add("Add", {product, beta == 1 ? node.input(2) : folded(scaled(node.input(2), beta))});
}

bool has_fixed_statistics(Match& match) {
  const Node& node = *match.root;
  if (!is_float_node(match)) return false;
  if (node.outputs().size() != 1 || node.attributes.flag("training_mode"))
    return match.decline("it is in training mode");
  return rank_of(node.input(0)).value_or(0) >= 2 &&
         std::all_of(node.inputs().begin() + 1, node.inputs().end(), [&](const EdgePtr& part) {
           return is_float_constant(part) && rank_of(part) == 1U &&
                  (*node.input(0)->fact.dims)[1].is(shape_of(part)[0]);
         });
}

// BatchNormalization(x) = x * factor + offset, with one of each for a channel.
EdgePtr split_batch_normalization(const Match& match, const Builder& add) {
  const Node& node = *match.root;
  std::array<const float*, 4> parts{};
  for (size_t i = 0; i < parts.size(); ++i) parts[i] = node.input(i + 1)->constant()->data<float>();
  Ints sizes(*rank_of(node.input(0)) - 1, 1);
  sizes[0] = shape_of(node.input(1))[0];
  Tensor factor = allocate_tensor(DType::Float32, sizes);
  Tensor offset = allocate_tensor(DType::Float32, sizes);
  const auto [scale, bias, mean, variance] = parts;
  const double epsilon = node.attributes.get<float>("epsilon");
  for (int64_t i = 0; i < sizes[0]; ++i) {
    const double exact = scale[i] / std::sqrt(variance[i] + epsilon);
    factor.data<float>()[i] = static_cast<float>(exact);
    offset.data<float>()[i] = static_cast<float>(bias[i] - mean[i] * exact);
  }
  return add("Add", {add("Mul", {node.input(0), Edge::constant(factor)}), Edge::constant(offset)});
}

bool is_global_pool(const Node& node) {
  if (is_one_of(node, {"GlobalAveragePool", "GlobalMaxPool"})) return true;
  // So is a window that is known to be the image.
  if (!is_one_of(node, {"AveragePool", "MaxPool"}) || node.outputs().size() != 1) return false;
  const Ints kernel = node.attributes.integers("kernel_shape");
  const auto is_all = [&](std::string_view name, int64_t value) {
    return std::ranges::all_of(node.attributes.integers(name), [&](int64_t entry) { return entry == value; });
  };
  const Fact& image = node.input(0)->fact;
  return image.has_rank(kernel.size() + 2) && node.output()->fact.dims && !Window(node.attributes).is_same() &&
         surely_equal(spatial_dims(*image.dims), to_dims(kernel)) && is_all("pads", 0) && is_all("dilations", 1);
}

bool pools_an_image(Match& match) {
  return is_float_node(match) && rank_of(match.root->input(0)).value_or(0) >= 3;
}

EdgePtr add_reduction(const Match& match, const Builder& add) {
  const Node& node = *match.root;
  Ints axes(*rank_of(node.input(0)) - 2);
  std::iota(axes.begin(), axes.end(), 2);
  return add(node.op_type.ends_with("MaxPool") ? "ReduceMax" : "ReduceMean", {node.input(0), integers_edge(axes)});
}

bool sums_several(const Node& node) {
  return node.is("Sum") && node.inputs().size() >= 2 && std::ranges::all_of(node.inputs(), is_float);
}

EdgePtr add_sums(const Match& match, const Builder& add) {
  EdgePtr sum = match.root->input(0);
  for (size_t i = 1; i < match.root->inputs().size(); ++i) sum = add("Add", {sum, match.root->input(i)});
  return sum;
}

// A bias must be a float32 constant before a product can take it.
bool converts_a_list(const Node& node) {
  return is_one_of(node, {"Cast", "DequantizeLinear"}) && is_float(node.output()) &&
         rank_of(node.output()).value_or(2) < 2;
}

// A product takes its weights from either order and in 16 bits, so until now those nodes had to stay.
bool converts_weights(const Node& node) {
  return node.is("Transpose") || widened_constant(node.output());
}

}  // namespace

Rewrites canonical_rewrites() {
  Rewrites rewrites{
      {op("Gemm", {}), can_split_gemm, split_gemm, "Gemm as MatMul"},
      {op("BatchNormalization", {}), has_fixed_statistics, split_batch_normalization,
       "BatchNormalization as Mul and Add", "its statistics are not float32 constants with one value for each channel"},
      {op_where(is_global_pool, {}), pools_an_image, add_reduction, "global pool as a reduction",
       "its input is not known to be an image"},
      {op_where(sums_several, {}), passes::always, add_sums, "Sum as Adds"},
      {op_where(converts_a_list, {constant()}), passes::always, fold_root, "constant bias", kNotFoldable},
  };
  for (const auto part :
       {if_built(BuildPart::Quantized, integer_spelling_rewrites),
        if_built(BuildPart::AttentionPatterns, attention_layout_rewrites),
        if_built(BuildPart::DecoderPatterns, decoder_rewrites), if_built(BuildPart::EinsumPatterns, einsum_rewrites)}) {
    if (part == nullptr) continue;
    for (passes::Rewrite& rewrite : part()) rewrites.push_back(std::move(rewrite));
  }
  return rewrites;
}

Rewrites widening_rewrites() {
  return {{op_where(converts_weights, {constant()}), passes::always, fold_root, "constant weights", kNotFoldable}};
}

}  // namespace ferrule::cpu
