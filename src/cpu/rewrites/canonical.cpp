#include <cmath>
#include <numeric>

#include "cpu/rewrites/rewrites.h"
#include "ops/builder.h"
#include "ops/folding.h"

namespace ferrule::cpu {
namespace {

// Keeps the old fact, which may know more than the new nodes' rules can tell.
void replace_output(Node& node, const EdgePtr& edge) {
  if (edge->producer() != nullptr) edge->fact = node.output()->fact;
  replace_edge(node.output(), edge);
}

// Gemm(a, b, c) = MatMul(a', b') * alpha + c * beta. The product's lowering takes all but a' back in.
void split_gemm(Node& node) {
  const Attributes& attributes = node.attributes;
  const Builder add(node);
  const auto operand = [&](size_t index, std::string_view flag) {
    return attributes.flag(flag) ? add("Transpose", {node.input(index)}, {{"perm", Ints{1, 0}}}) : node.input(index);
  };
  const auto scaled = [&](const EdgePtr& edge, float factor) {
    return factor == 1 ? edge : folded(add("Mul", {edge, scalar_edge(factor)}));
  };
  // Add would let a c that is too large grow the result, where Gemm refuses it.
  const EdgePtr& c = node.input(2);
  const auto fits = [&](size_t axis) {
    const Dims& sizes = *c->fact.dims;
    const Dim& size = sizes[sizes.size() - 1 - axis];
    return size.is(1) || surely_equal(size, (*node.output()->fact.dims)[1 - axis]);
  };
  if (rank_of(node.input(0)) != 2U || rank_of(node.input(1)) != 2U || rank_of(node.output()) != 2U) return;
  if (c && (rank_of(c).value_or(3) > 2 || (rank_of(c) > 0U && !fits(0)) || (rank_of(c) > 1U && !fits(1)))) return;

  EdgePtr result = scaled(add("MatMul", {operand(0, "transA"), operand(1, "transB")}), attributes.real("alpha", 1));
  const float beta = attributes.real("beta", 1);
  if (c && beta != 0) result = add("Add", {result, scaled(c, beta)});
  replace_output(node, result);
}

// BatchNormalization(x) = x * factor + offset, with one of each for a channel.
void split_batch_normalization(Node& node) {
  const std::optional<size_t> rank = rank_of(node.input(0));
  if (node.outputs().size() != 1 || node.attributes.flag("training_mode") || rank.value_or(0) < 2) return;
  const Dim& channels = (*node.input(0)->fact.dims)[1];
  std::array<const float*, 4> parts{};
  for (size_t i = 0; i < parts.size(); ++i) {
    const Tensor* part = float_constant(node.input(i + 1));
    if (part == nullptr || part->shape().rank() != 1 || !channels.is(part->shape()[0])) return;
    parts[i] = part->data<float>();
  }
  Ints sizes(*rank - 1, 1);
  sizes[0] = channels.number();
  Tensor factor = allocate_tensor(DType::Float32, sizes);
  Tensor offset = allocate_tensor(DType::Float32, sizes);
  const auto [scale, bias, mean, variance] = parts;
  const double epsilon = node.attributes.real("epsilon", 1e-5F);
  for (int64_t i = 0; i < sizes[0]; ++i) {
    const double exact = scale[i] / std::sqrt(variance[i] + epsilon);
    factor.data<float>()[i] = static_cast<float>(exact);
    offset.data<float>()[i] = static_cast<float>(bias[i] - mean[i] * exact);
  }
  const Builder add(node);
  replace_output(node, add("Add", {add("Mul", {node.input(0), Edge::constant(factor)}), Edge::constant(offset)}));
}

void global_pool_to_reduction(Node& node, std::string_view reduction) {
  const size_t rank = rank_of(node.input(0)).value_or(0);
  if (rank < 3) return;
  Ints axes(rank - 2);
  std::iota(axes.begin(), axes.end(), 2);
  replace_output(node, Builder(node)(reduction, {node.input(0), integers_edge(axes)}));
}

void sum_to_adds(Node& node) {
  if (node.inputs().size() < 2 || !std::ranges::all_of(node.inputs(), is_float)) return;
  EdgePtr sum = node.input(0);
  for (size_t i = 1; i < node.inputs().size(); ++i) sum = Builder(node)("Add", {sum, node.input(i)});
  replace_output(node, sum);
}

// The attention kernel reads rows of queries and writes rows of the result, so those must be dense.
void untangle_attention(Node& node) {
  const auto moves_last_axis = [&](std::string_view name) {
    const Ints perm = node.attributes.integers(name);
    return !perm.empty() && perm.back() + 1 != std::ssize(perm);
  };
  if (!moves_last_axis("q_perm") && !moves_last_axis("out_perm")) return;
  const Builder add(node);
  Attributes attributes = node.attributes;
  const auto transposed = [&](const EdgePtr& edge, std::string_view name) {
    return moves_last_axis(name) ? add("Transpose", {edge}, {{"perm", node.attributes.integers(name)}}) : edge;
  };
  for (const std::string_view name : {"q_perm", "out_perm"}) {
    if (moves_last_axis(name)) attributes.erase(name);
  }
  std::vector<EdgePtr> inputs = node.inputs();
  inputs[0] = transposed(inputs[0], "q_perm");
  replace_output(node, transposed(add.node(node.op_type, inputs, attributes, 1, node.domain).output(), "out_perm"));
}

// A mask of Reshape(Add([..., h, 1], [..., 1, w])) into [..., h * w], as the position bias of an image's patches is,
// goes to the attention kernel in its two parts. Their sum would be as large as all the scores.
void split_mask(Node& node) {
  Node* reshape = producer_of(node.input(3), "Reshape");
  const Node* sum = reshape != nullptr ? producer_of(reshape->input(0), "Add") : nullptr;
  if (sum == nullptr || !rank_of(node.output()) || rank_of(sum->input(0)) < 2U ||
      rank_of(sum->input(0)) != rank_of(sum->input(1)))
    return;
  std::array parts{sum->input(0), sum->input(1)};
  if (!parts[0]->fact.dims->back().is(1)) std::swap(parts[0], parts[1]);
  const Dims& outer = *parts[0]->fact.dims;
  const Dims& inner = *parts[1]->fact.dims;
  const Dim& height = outer.end()[-2];
  const Dim& width = inner.back();
  if (!outer.back().is(1) || !inner.end()[-2].is(1) ||
      !surely_equal(Dims(outer.begin(), outer.end() - 2), Dims(inner.begin(), inner.end() - 2)))
    return;

  // No plain kernel can stand in for this form, so the tuned one must be sure to take it.
  const Dims keys = permuted(node.input(1)->fact.dims.value(), node.attributes.integers("k_perm"));
  const Dims& mask = node.input(3)->fact.dims.value();
  const auto is_positive = [](const Dim& size) { return size.is_number() && size.number() > 0; };
  if (mask.empty() || !std::ranges::all_of(std::array{height, width, keys.end()[-2]}, is_positive)) return;
  if (!surely_equal(mask.back(), height * width) || !surely_equal(keys.back(), mask.back())) return;
  Ints target;
  for (const Dim& size : mask) target.push_back(is_positive(size) ? size.number() : -1);
  if (std::ranges::count(target, -1) > 1) return;

  for (size_t i = 0; i < parts.size(); ++i) {
    target.back() = (i == 0 ? height : width).number();
    node.set_input(3 + i, Builder(node)("Reshape", {parts[i], integers_edge(target)}));
  }
  remove_if_unused(*reshape);
}

}  // namespace

EdgePtr folded(const EdgePtr& edge) {
  const Node* node = edge->producer();
  const std::optional<std::vector<Tensor>> outputs = node != nullptr ? fold_node(*node) : std::nullopt;
  return outputs ? Edge::constant(outputs->front(), edge->name) : edge;
}

void canonicalize(Graph& graph) {
  for_each_node(graph, [](Node& node) {
    if (node.is("Cast") && widened_constant(node.output())) replace_edge(node.output(), folded(node.output()));
  });
  for_each_node(graph, [](Node& node) {
    if (!node.op || node.outputs().empty() || !is_float(node.input(0)) || !is_float(node.output())) return;
    if (node.is("Gemm")) split_gemm(node);
    if (node.is("BatchNormalization")) split_batch_normalization(node);
    if (node.is("GlobalAveragePool")) global_pool_to_reduction(node, "ReduceMean");
    if (node.is("GlobalMaxPool")) global_pool_to_reduction(node, "ReduceMax");
    if (node.is("Sum")) sum_to_adds(node);
    if (node.is("ScaledAttention", kInternalDomain)) untangle_attention(node);
  });
  for_each_node(graph, [](Node& node) {
    if (node.is("ScaledAttention", kInternalDomain) && is_float(node.output())) split_mask(node);
  });
}

}  // namespace ferrule::cpu
