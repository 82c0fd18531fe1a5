// Joins a depthwise convolution and the pointwise ones beside it, where the images between them are large.
#include "cpu/operators/functions.h"
#include "cpu/rewrites/building.h"
#include "cpu/steps/convolution.h"

namespace ferrule::cpu {
namespace {

enum : passes::Capture { kBetween };

// In floats. An image that fits a second-level cache of 512 KB gains nothing, and a layer's weights must leave room
// there for the bands of rows.
constexpr int64_t kLargestUnfusedImage = 96 << 10;
constexpr int64_t kMostWeights = 24 << 10;
static_assert(kMostWeights < kFewestNarrowWeights);

bool is_pointwise(const Node& node) {
  return is_internal(node, kNhwcConv) &&
         is_pointwise_convolution(node.attributes, shape_of(node.input(ProductInput::kWeights)));
}

bool is_depthwise(const Node& node) {
  if (!is_internal(node, kNhwcConv) || method_of(node.attributes) != ConvolutionMethod::Depthwise) return false;
  const Shape weights = shape_of(node.input(ProductInput::kWeights));
  return weights.rank() == 4 && weights[0] == weights[1] * node.attributes.get<int64_t>("group");
}

bool lacks_projection(const Node& node) {
  return is_depthwise(node) || (is_internal(node, kNhwcSeparableConv) && !node.input(SeparableInput::kProjectWeights));
}

bool is_worth_joining(Match& match, const Node& pointwise) {
  if (match.node(kBetween).input(ProductInput::kResidual)) return match.decline("the first layer has a residual");
  const Shape weights = shape_of(pointwise.input(ProductInput::kWeights));
  if (round_up(weights[0], 16) * weights[1] > kMostWeights) return match.decline("the pointwise weights are too large");
  const Dims& sizes = match[kBetween]->fact.dims.value();
  const Dim size = product(Dims(sizes.begin() + 1, sizes.end()));
  return !size.is_number() || size.number() > kLargestUnfusedImage ||
         match.decline("the image between the layers fits the cache anyway");
}

bool can_take_expansion(Match& match) {
  return is_worth_joining(match, match.node(kBetween)) && !match.root->input(ProductInput::kResidual);
}

bool can_take_projection(Match& match) {
  const EdgePtr& residual = match.root->input(ProductInput::kResidual);
  // The product's own shape, which a residual that broadcasts would change.
  Dims own = match[kBetween]->fact.dims.value();
  own.back() = columns_of(*match.root);
  return is_worth_joining(match, *match.root) &&
         (!residual || (residual != match[kBetween] && residual->fact.dims && surely_equal(*residual->fact.dims, own)));
}

EdgePtr join(const Builder& add, const Node& depthwise, const Node& pointwise, bool is_expansion) {
  std::vector<EdgePtr> inputs = depthwise.inputs();
  inputs.resize(SeparableInput::kProjectBias + 1);
  const size_t weights = is_expansion ? SeparableInput::kExpandWeights : SeparableInput::kProjectWeights;
  inputs[weights] = pointwise.input(ProductInput::kWeights);
  inputs[weights + 1] = pointwise.input(ProductInput::kBias);
  const size_t outer = is_expansion ? ProductInput::kInput : ProductInput::kResidual;
  inputs[outer] = pointwise.input(outer);
  Attributes attributes = attributes_for(kNhwcSeparableConv, depthwise);
  set_activation(attributes, activation_of(pointwise.attributes), is_expansion ? "expand_" : "project_");
  return add_internal(add, depthwise, kNhwcSeparableConv, inputs, attributes);
}

}  // namespace

Rewrites separable_rewrites() {
  return {
      {op_where(is_depthwise, {op_where(is_pointwise, {}).as(kBetween)}), can_take_expansion,
       [](const Match& match, const Builder& add) { return join(add, *match.root, match.node(kBetween), true); },
       "pointwise into depthwise", "the depthwise layer has a residual"},
      {op_where(is_pointwise, {op_where(lacks_projection, {}).as(kBetween)}), can_take_projection,
       [](const Match& match, const Builder& add) { return join(add, match.node(kBetween), *match.root, false); },
       "depthwise into pointwise", "the residual is not known to have the result's shape"},
  };
}

}  // namespace ferrule::cpu
