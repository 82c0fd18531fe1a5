#include "ops/contrib/expansion.h"

#include <algorithm>

#include "graph/query.h"

namespace ferrule::contrib {

EdgePtr Expansion::required(size_t index) const {
  require(input(index) != nullptr, "input {} is missing", index);
  return input(index);
}

void Expansion::refuse_input(size_t index, std::string_view name) const {
  if (input(index)) unsupported("input {} ({}) is not supported", index, name);
}

void Expansion::refuse_flag(std::string_view name) const {
  if (node_->attributes.flag(name)) unsupported("the attribute '{}' is not supported, unless it is 0", name);
}

bool Expansion::wants(size_t output) const {
  return output < node_->outputs().size() && !node_->output(output)->uses().empty();
}

void Expansion::finish(const std::vector<EdgePtr>& outputs) const {
  for (size_t index = 0; index < node_->outputs().size(); ++index) {
    if (!wants(index)) continue;
    if (index >= outputs.size() || !outputs[index]) unsupported("output {} is not supported", index);
    replace_edge(node_->output(index), outputs[index]);
  }
}

Attributes Expansion::attributes(std::initializer_list<std::string_view> names) const {
  Attributes found;
  for (const auto& [name, value] : node_->attributes.entries()) {
    if (std::ranges::find(names, name) != names.end()) found.set(name, value);
  }
  return found;
}

std::vector<EdgePtr> Expansion::branch(const EdgePtr& condition,
                                       FunctionRef<std::vector<EdgePtr>(const Expansion&, bool)> build) const {
  Node& choice = node("If", {condition});
  for (const bool holds : {true, false}) {
    Graph& graph = choice.add_subgraph(holds ? "then_branch" : "else_branch");
    graph.result().name = node_->name;
    for (const EdgePtr& result : build(Expansion(*node_, graph), holds)) graph.add_output(result);
    while (choice.outputs().size() < graph.outputs().size()) choice.add_output();
  }
  return choice.outputs();
}

EdgePtr Expansion::has_rank(const EdgePtr& x, int64_t rank) const {
  const Builder& add = *this;
  return add("Equal", {add("Size", {add("Shape", {x})}), scalar_edge(rank)});
}

EdgePtr Expansion::sum(const EdgePtr& a, const EdgePtr& b) const {
  if (a && b) return (*this)("Add", {a, b});
  return a ? a : b;
}

EdgePtr Expansion::scaled(const EdgePtr& x, float factor) const {
  return factor == 1 ? x : (*this)("Mul", {x, cast_like(scalar_edge(factor), x)});
}

EdgePtr Expansion::cast(const EdgePtr& x, DType dtype) const {
  return x->fact.dtype == dtype ? x : (*this)("Cast", {x}, {{"to", static_cast<int64_t>(dtype)}});
}

EdgePtr Expansion::cast_like(const EdgePtr& x, const EdgePtr& model) const {
  return model->fact.is_tensor() ? cast(x, model->fact.dtype) : (*this)("CastLike", {x, model});
}

EdgePtr Expansion::reshape(const EdgePtr& x, const Ints& sizes) const {
  return (*this)("Reshape", {x, integers_edge(sizes)});
}

EdgePtr Expansion::unsqueeze(const EdgePtr& x, const Ints& axes) const {
  return (*this)("Unsqueeze", {x, integers_edge(axes)});
}

EdgePtr Expansion::as_scalar(const EdgePtr& x) const {
  return !x || x->fact.has_rank(0) ? x : reshape(x, {});
}

EdgePtr Expansion::size_of(const EdgePtr& x, int64_t axis) const {
  return (*this)("Gather", {(*this)("Shape", {x}), integers_edge({axis})});
}

EdgePtr Expansion::positions_along(const EdgePtr& x, int64_t axis) const {
  return (*this)("Range", {scalar_edge(int64_t{0}), as_scalar(size_of(x, axis)), scalar_edge(int64_t{1})});
}

EdgePtr Expansion::move_axis(const EdgePtr& x, int64_t from, int64_t to, std::string_view equation) const {
  if (!x->fact.dims) return (*this)("Einsum", {x}, {{"equation", std::string(equation)}});
  const size_t rank = x->fact.dims->size();
  const auto moved = static_cast<int64_t>(checked_axis(from, rank));
  Ints perm = identity_permutation(rank);
  perm.erase(perm.begin() + moved);
  perm.insert(perm.begin() + static_cast<int64_t>(checked_axis(to, rank)), moved);
  return (*this)("Transpose", {x}, {{"perm", perm}});
}

// Both work the last size out, since -1 stands for none in an empty tensor.
EdgePtr Expansion::split_heads(const EdgePtr& x, int64_t heads) const {
  const Builder& add = *this;
  const EdgePtr size = add("Div", {size_of(x, 2), integers_edge({heads})});
  const EdgePtr shape = add("Concat", {integers_edge({0, 0, heads}), size}, {{"axis", int64_t{0}}});
  return add("Transpose", {add("Reshape", {x, shape})}, {{"perm", Ints{0, 2, 1, 3}}});
}

EdgePtr Expansion::merge_heads(const EdgePtr& x) const {
  const Builder& add = *this;
  const EdgePtr size = add("Mul", {size_of(x, 1), size_of(x, 3)});
  const EdgePtr shape = add("Concat", {integers_edge({0, 0}), size}, {{"axis", int64_t{0}}});
  return add("Reshape", {add("Transpose", {x}, {{"perm", Ints{0, 2, 1, 3}}}), shape});
}

EdgePtr Expansion::dequantize(const EdgePtr& x, const EdgePtr& scale, const EdgePtr& zero_point) const {
  return (*this)("DequantizeLinear", {x, as_scalar(scale), as_scalar(zero_point)});
}

// This is how ONNX Runtime's quantiser spells it, so the same rewrites apply.
EdgePtr Expansion::integer_product(const EdgePtr& a, const EdgePtr& b, const EdgePtr& a_zero, const EdgePtr& b_zero,
                                   const EdgePtr& scale, const EdgePtr& bias) const {
  const Builder& add = *this;
  return sum(add("Mul", {cast_like(add("MatMulInteger", {a, b, a_zero, b_zero}), scale), scale}), bias);
}

OperatorSpec expanded(const char* name, void (*expand)(Node&), Arity inputs, Arity outputs, AttributeSpecs attributes) {
  return {.name = name,
          .domain = kMicrosoftDomain,
          .inputs = inputs,
          .outputs = outputs,
          .expand = expand,
          .attributes = std::move(attributes)};
}

}  // namespace ferrule::contrib
