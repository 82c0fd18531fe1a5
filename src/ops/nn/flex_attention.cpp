// FlexAttention, which expands into Attention, or into its steps with the modifying subgraphs in between.
#include "ops/builder.h"
#include "ops/families.h"

namespace ferrule {
namespace {

// Moves the subgraph called `name`, if there is one, in front of the node, and gives what it makes of `argument`.
EdgePtr modified(Node& node, std::string_view name, const EdgePtr& argument) {
  if (std::ranges::find(node.subgraphs(), name, &Subgraph::name) == node.subgraphs().end()) return argument;
  Graph& body = node.subgraph(name);
  require(body.inputs().size() == 1 && body.outputs().size() == 1,
          "{} must have one input and one output, found {} and {}", name, body.inputs().size(), body.outputs().size());
  replace_edge(body.inputs()[0], argument);
  while (!body.nodes().empty()) node.graph().move(body.nodes().front(), node);
  return body.outputs()[0];
}

// Repeats each head of `values` for the query heads that share it.
EdgePtr with_heads_of(const Builder& add, const EdgePtr& queries, const EdgePtr& values) {
  const auto heads_of = [&](const EdgePtr& edge) {
    return add("Gather", {add("Shape", {edge}), scalar_edge<int64_t>(1)});
  };
  const EdgePtr heads = heads_of(queries);
  const EdgePtr each = add("Range", {scalar_edge<int64_t>(0), heads, scalar_edge<int64_t>(1)});
  return add("Gather", {values, add("Div", {add("Mul", {each, heads_of(values)}), heads})}, {{"axis", int64_t{1}}});
}

void expand_flex_attention(Node& node) {
  const Builder add(node);
  const EdgePtr queries = node.input(0);
  Attributes attributes;
  if (node.attributes.has("scale")) attributes.set("scale", node.attributes.get<float>("scale"));
  if (node.subgraphs().empty()) return replace_edge(node.output(), add("Attention", node.inputs(), attributes));

  const DType usual = queries->fact.dtype == DType::Float64 ? DType::Float64 : DType::Float32;
  const Attributes to_precision{{"to", static_cast<int64_t>(node.attributes.dtype("softmax_precision", usual))}};
  const EdgePtr scores = add("Cast", {add.node("Attention", node.inputs(), attributes, 4).output(3)}, to_precision);
  const EdgePtr weights = modified(node, "prob_mod", add("Softmax", {modified(node, "score_mod", scores)}));
  const EdgePtr values = add("Cast", {with_heads_of(add, queries, node.input(2))}, to_precision);
  replace_edge(node.output(), add("CastLike", {add("MatMul", {weights, values}), queries}));
}

}  // namespace

OperatorFamily flex_attention_operators() {
  return {
      {.name = "FlexAttention",
       .domain = "ai.onnx.preview",
       .inputs = {3},
       .expand = expand_flex_attention,
       .attributes = {"prob_mod:graph scale:float score_mod:graph softmax_precision:dtype"}},
  };
}

}  // namespace ferrule
