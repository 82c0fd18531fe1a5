// A fused product takes in the nodes that follow it. The new node stands where the last of them did, so a residual is
// sure to be ready.
#include <cmath>

#include "cpu/rewrites/building.h"
#include "cpu/rewrites/elementwise.h"

namespace ferrule::cpu {
namespace {

enum : passes::Capture { kProduct, kTerm };

bool is_float_add(const Node& node) {
  return as_binary(node) == kernels::Binary::Add;
}

bool is_float_mul(const Node& node) {
  return as_binary(node) == kernels::Binary::Mul;
}

bool is_unary(const Node& node) {
  return as_unary(node).has_value();
}

bool is_scalable(const Node& node) {
  return is_internal(node, kDense) || is_internal(node, kInt8Dense);
}

// The kernel's order is fixed, so a product that has a later part cannot take an earlier one.
bool ends_before_activation(Match& match) {
  return !match.node(kProduct).attributes.has("activation") || match.decline("the product has its activation already");
}

bool ends_before_residual(Match& match) {
  return ends_before_activation(match) && (!match.node(kProduct).input(ProductInput::kResidual) ||
                                           match.decline("the product has its residual already"));
}

bool adds_no_axes(const Match& match) {
  return rank_of(match[kTerm]).value_or(SIZE_MAX) <= rank_of(match[kProduct]).value_or(1);
}

// The product again, with one input changed.
EdgePtr with_input(const Match& match, const Builder& add, size_t index, const EdgePtr& edge) {
  const Node& product = match.node(kProduct);
  std::vector<EdgePtr> inputs = product.inputs();
  inputs.resize(std::max(inputs.size(), index + 1));
  inputs[index] = edge;
  return add_internal(add, product, product.op_type, inputs, product.attributes);
}

EdgePtr with_attributes(const Match& match, const Builder& add, const Attributes& attributes) {
  const Node& product = match.node(kProduct);
  return add_internal(add, product, product.op_type, product.inputs(), attributes);
}

bool can_take_scale(Match& match) {
  const Node& product = match.node(kProduct);
  if (!ends_before_residual(match)) return false;
  if (product.input(ProductInput::kBias) || product.attributes.has("scale")) {
    return match.decline("the product has its scale or its bias already");
  }
  if (types::kHalves.contains(product.input(ProductInput::kWeights)->fact.dtype)) {
    return match.decline("scaling 16-bit weights would round them again");
  }
  // Scaling the weights instead of the sums must not push them out of float's range.
  const double factor = std::abs(number_of(match[kTerm]).value_or(0));
  return adds_no_axes(match) && factor >= 0x1p-16 && factor <= 0x1p16;
}

EdgePtr take_scale(const Match& match, const Builder& add) {
  Attributes attributes = match.node(kProduct).attributes;
  attributes.set("scale", static_cast<float>(number_of(match[kTerm]).value()));
  return with_attributes(match, add, attributes);
}

bool can_take_bias(Match& match) {
  const Shape shape = shape_of(match[kTerm]);
  const int64_t columns = columns_of(match.node(kProduct));
  const bool is_row = shape.element_count() == columns && shape.rank() > 0 && shape.end()[-1] == columns;
  return ends_before_residual(match) && adds_no_axes(match) && (is_row || shape.element_count() == 1);
}

EdgePtr take_bias(const Match& match, const Builder& add) {
  const Node& product = match.node(kProduct);
  Tensor bias(DType::Float32, {columns_of(product)});
  for (const EdgePtr& part : {product.input(ProductInput::kBias), match[kTerm]}) {
    const Tensor* terms = part ? part->constant() : nullptr;
    for (size_t i = 0; terms != nullptr && i < bias.size(); ++i) {
      bias.data<float>()[i] += terms->data<float>()[terms->size() > 1 ? i : 0];
    }
  }
  return with_input(match, add, ProductInput::kBias, Edge::constant(bias));
}

// Any broadcast would be computed correctly, but only a term of the result's own shape is faster here.
bool can_take_residual(Match& match) {
  const std::optional<Dims>& result = match[kProduct]->fact.dims;
  const std::optional<Dims>& term = match[kTerm]->fact.dims;
  return ends_before_residual(match) && match[kTerm] != match[kProduct] &&
         (!result || !term || maybe_equal(*result, *term));
}

EdgePtr take_residual(const Match& match, const Builder& add) {
  return with_input(match, add, ProductInput::kResidual, match[kTerm]);
}

EdgePtr take_activation(const Match& match, const Builder& add) {
  Attributes attributes = match.node(kProduct).attributes;
  set_activation(attributes, as_unary(*match.root));
  return with_attributes(match, add, attributes);
}

}  // namespace

Rewrites epilogue_rewrites() {
  const Pattern product = op_where(is_fused_product, {}).as(kProduct);
  return {
      {op_where(is_float_mul, {op_where(is_scalable, {}).as(kProduct), constant(kTerm)}), can_take_scale, take_scale,
       "fused scale", "the factor is not one number of moderate size"},
      {op_where(is_float_add, {product, constant(kTerm)}), can_take_bias, take_bias, "fused bias",
       "the term is neither one number nor one for each column"},
      {op_where(is_float_add, {product, any(kTerm)}), can_take_residual, take_residual, "fused residual",
       "the term is not another value of the product's shape"},
      {op_where(is_unary, {product}), ends_before_activation, take_activation, "fused activation"},
  };
}

}  // namespace ferrule::cpu
