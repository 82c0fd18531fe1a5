#include "cpu/rewrites/building.h"

#include "cpu/operators/nhwc.h"
#include "ops/folding.h"

namespace ferrule::cpu {
namespace {

bool widens_halves(const Node& node) {
  return widened_constant(node.output()) != nullptr;
}

bool transposes_matrix(const Node& node) {
  return node.is("Transpose") && permutation_of(node) == Ints{1, 0};
}

}  // namespace

EdgePtr folded(const EdgePtr& edge) {
  const Node* node = edge->producer();
  const std::optional<std::vector<Tensor>> outputs = node != nullptr ? fold_node(*node) : std::nullopt;
  return outputs ? Edge::constant(outputs->front(), edge->name) : edge;
}

EdgePtr fold_root(const Match& match, const Builder& /*add*/) {
  const EdgePtr result = folded(match.root->output());
  return result->is_constant() ? result : nullptr;
}

Pattern stored_constant(passes::Capture name) {
  return either({constant(name), op_where(widens_halves, {constant(name)}).shared()});
}

Pattern maybe_transposed(const Pattern& matrix, passes::Capture transpose) {
  return either({matrix, op_where(transposes_matrix, {matrix}).as(transpose).shared()});
}

EdgePtr add_internal(const Builder& add, const Node& origin, std::string_view type, const std::vector<EdgePtr>& inputs,
                     Attributes attributes) {
  Node& added = add.node(type, inputs, std::move(attributes), 1, kInternalDomain);
  added.name = origin.name;
  added.written_type = origin.shown_type();
  added.output()->name = origin.output()->name;
  return added.output();
}

EdgePtr add_nhwc(const Builder& add, const Node& origin, std::string_view type, std::vector<EdgePtr> inputs,
                 Attributes attributes) {
  const Fact& result = origin.output()->fact;
  const size_t rank = result.dims.value().size();
  inputs[0] = add("Transpose", {inputs[0]}, {{"perm", to_nhwc(rank)}});
  const EdgePtr image = add_internal(add, origin, type, inputs, std::move(attributes));
  image->fact = {.dtype = result.dtype, .dims = permuted(*result.dims, to_nhwc(rank))};
  return add("Transpose", {image}, {{"perm", to_nchw(rank)}});
}

Attributes attributes_for(std::string_view type, const Node& node) {
  const AttributeSpecs& taken = node.graph().operators().find(kInternalDomain, type, 1)->attributes;
  Attributes attributes;
  for (const AttributeSpec& spec : node.spec->attributes) {
    if (spec.default_value && spec.is_in(node.opset) && taken.find(spec.name, 1) != nullptr) {
      attributes.set(spec.name, *spec.default_value);
    }
  }
  // An attribute that the node's operator does not know must not turn into one that the backend does.
  for (const auto& [name, value] : node.attributes.entries()) {
    if (taken.find(name, 1) != nullptr && node.spec->attributes.find(name, node.opset) != nullptr) {
      attributes.set(name, value);
    }
  }
  return attributes;
}

}  // namespace ferrule::cpu
