// Norms are recognised in steps, as the walk reaches each root: x / sqrt(mean(x^2) + epsilon) is an RMSNormalization,
// one of x - mean(x) is a LayerNormalization, and the Mul and Add that follow become its scale and bias.
#include "base/limits.h"
#include "ops/folding.h"
#include "passes/recognize.h"

namespace ferrule::passes {
namespace {

enum : Capture { kX, kMean, kMeanSquare, kEpsilon, kScale, kBias, kNorm };

// A mean over the last axes of a tensor of rank 3 and up is a pool in models that come from TensorFlow.
Pattern mean_of(const Pattern& input, Capture name) {
  return either({op("ReduceMean", {input}), op("GlobalAveragePool", {input})}).as(name);
}

// The first axis of a mean that keeps its dimensions and covers every axis from there on.
std::optional<int64_t> first_axis(const Node& mean) {
  const auto rank = static_cast<int64_t>(rank_of(mean.input(0)).value_or(0));
  if (mean.is("GlobalAveragePool")) return rank > 2 ? std::optional<int64_t>(2) : std::nullopt;
  std::optional<Ints> axes = list_argument(mean, "axes", 1);
  if (!axes || axes->empty() || std::ssize(*axes) > rank || !mean.attributes.flag("keepdims")) return std::nullopt;
  for (int64_t& axis : *axes) axis += axis < 0 ? rank : 0;
  std::ranges::sort(*axes);
  const int64_t first = rank - std::ssize(*axes);
  for (size_t index = 0; index < axes->size(); ++index) {
    if ((*axes)[index] != first + static_cast<int64_t>(index)) return std::nullopt;
  }
  return first;
}

Pattern square_of(const Pattern& input) {
  return product(1, {input, input});
}

Pattern centered() {
  return op("Sub", {any(kX), mean_of(any(kX), kMean)});
}

Pattern stabilized(const Pattern& variance) {
  return op("Add", {variance, number().as(kEpsilon)});
}

Pattern deviation(const Pattern& variance) {
  return either({op("Sqrt", {stabilized(variance)}), op("Pow", {stabilized(variance), number(0.5)})});
}

Pattern inverse_deviation(const Pattern& variance) {
  return either({op("Reciprocal", {deviation(variance)}), op("Div", {number(1), deviation(variance)}),
                 op("Pow", {stabilized(variance), number(-0.5)})});
}

// The scale is here where it is multiplied in early.
Pattern normalized(const Pattern& input, const Pattern& variance) {
  const Pattern inverse = inverse_deviation(variance);
  return either({op("Div", {input, deviation(variance)}), op("Mul", {input, inverse}),
                 product(1, {inverse, input, any(kScale)})});
}

bool means_agree(Match& match) {
  const std::optional<int64_t> axis = first_axis(match.node(kMeanSquare));
  return axis && match[kX]->fact.dtype == DType::Float32 && (!match[kMean] || first_axis(match.node(kMean)) == axis);
}

// The shape of a norm's scale, where it is known and small enough to hold.
std::optional<Shape> scale_shape(const EdgePtr& x, int64_t axis) {
  if (!x->fact.dims) return std::nullopt;
  const Dims& dims = *x->fact.dims;
  const Fact scale{.dims = Dims(dims.begin() + static_cast<int64_t>(checked_axis(axis, dims.size())), dims.end())};
  const std::optional<Shape> shape = scale.shape();
  return shape && static_cast<size_t>(shape->element_count()) <= limits::kFoldedBytes / sizeof(float) ? shape
                                                                                                      : std::nullopt;
}

EdgePtr add_norm(const Match& match, const Builder& add) {
  const EdgePtr& x = match[kX];
  const int64_t axis = *first_axis(match.node(kMeanSquare)) - static_cast<int64_t>(*rank_of(x));
  const Shape shape = scale_shape(x, axis).value_or(Shape{1});
  const auto count = static_cast<double>(shape.element_count());
  const bool is_whole = spend_on_folding(match.root->graph(), count, count * sizeof(float));
  Tensor ones = allocate_tensor(DType::Float32, is_whole ? shape : Shape{1});
  std::ranges::fill(TensorView(ones).span<float>(), 1.0F);
  EdgePtr result = add(match[kMean] ? "LayerNormalization" : "RMSNormalization", {x, Edge::constant(ones)},
                       {{"axis", axis}, {"epsilon", static_cast<float>(*number_of(match[kEpsilon]))}});
  if (match[kScale]) result = add("Mul", {result, match[kScale]});
  return match[kBias] ? add("Add", {result, match[kBias]}) : result;
}

Rewrite rms_norm() {
  return {normalized(any(kX), mean_of(square_of(any(kX)), kMeanSquare)), means_agree, add_norm, "norm",
          "its means, scale and bias are not all over the same last axes of known sizes"};
}

// The variance as mean(x^2) - mean(x)^2, which is how Flax has it.
Rewrite layer_norm_from_raw_moments() {
  const Pattern variance = op("Sub", {mean_of(square_of(any(kX)), kMeanSquare), square_of(mean_of(any(kX), kMean))});
  return {normalized(centered(), either({variance, op("Max", {variance, number(0)})})), means_agree, add_norm, "norm",
          "its means, scale and bias are not all over the same last axes of known sizes"};
}

// x * factor + (bias - mean * factor), which is how TensorFlow has it.
Rewrite layer_norm_multiplied_out() {
  const Pattern factor = op("Mul", {inverse_deviation(mean_of(square_of(centered()), kMeanSquare)), any(kScale)});
  const Pattern shift = op("Sub", {any(kBias), op("Mul", {mean_of(any(kX), kMean), factor})});
  return {op("Add", {op("Mul", {any(kX), factor}), shift}), means_agree, add_norm, "norm",
          "its means, scale and bias are not all over the same last axes of known sizes"};
}

int64_t axis_of(const Node& norm) {
  return norm.attributes.get<int64_t>("axis");
}

Rewrite layer_norm_from_rms_norm() {
  return {op("RMSNormalization", {centered()}),
          [](Match& match) {
            const std::optional<int64_t> axis = first_axis(match.node(kMean));
            return axis && match[kX]->fact.dtype == DType::Float32 &&
                   static_cast<size_t>(*axis) == checked_axis(axis_of(*match.root), *rank_of(match[kX]));
          },
          [](const Match& match, const Builder& add) {
            return add("LayerNormalization", {match[kX], match.root->input(1)}, match.root->attributes);
          },
          "LayerNormalization", "the mean is over other axes than the norm"};
}

// `operand` under the shape of the norm's scale, if it is a constant with just those sizes after some of 1.
EdgePtr as_parameter(const EdgePtr& operand, const Node& norm) {
  const std::optional<Shape> shape = operand->is_constant() ? scale_shape(norm.input(0), axis_of(norm)) : std::nullopt;
  if (!shape || operand->weight().size() != shape->element_count()) return nullptr;
  Dims dims = *operand->fact.dims;
  if (dims.size() < shape->rank() || dims.size() > *rank_of(norm.input(0))) return nullptr;
  dims.erase(dims.begin(), dims.end() - static_cast<int64_t>(shape->rank()));
  return surely_equal(dims, to_dims(*shape)) ? Edge::constant(operand->weight().reshaped(*shape), operand->name)
                                             : nullptr;
}

Rewrite absorb_scale() {
  const Pattern norm = either({op("LayerNormalization", {}), op("RMSNormalization", {})}).as(kNorm);
  return {op("Mul", {norm, any(kScale)}),
          [](Match& match) {
            const Node& node = match.node(kNorm);
            return !node.input(2) && as_parameter(match[kScale], node) && is_all(node.input(1), 1);
          },
          [](const Match& match, const Builder& add) {
            const Node& node = match.node(kNorm);
            return add.like(node, {node.input(0), as_parameter(match[kScale], node)}, node.attributes);
          },
          "scale into norm", "the norm has a scale already, or the factor is not a constant of the scale's shape"};
}

Rewrite absorb_bias() {
  return {op("Add", {op("LayerNormalization", {}).as(kNorm), any(kBias)}),
          [](Match& match) { return !match.node(kNorm).input(2) && as_parameter(match[kBias], match.node(kNorm)); },
          [](const Match& match, const Builder& add) {
            const Node& node = match.node(kNorm);
            return add.like(node, {node.input(0), node.input(1), as_parameter(match[kBias], node)}, node.attributes);
          },
          "bias into norm", "the norm has a bias already, or the term is not a constant of the scale's shape"};
}

}  // namespace

std::vector<Rewrite> normalization_rewrites() {
  return {rms_norm(),
          layer_norm_from_rms_norm(),
          layer_norm_from_raw_moments(),
          layer_norm_multiplied_out(),
          absorb_scale(),
          absorb_bias()};
}

}  // namespace ferrule::passes
