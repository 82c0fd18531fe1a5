// The layers of hybrid language models, as the standard CausalConvWithState and element-wise operators.
#include "ops/contrib/expansion.h"
#include "ops/families.h"

namespace ferrule::contrib {
namespace {

void causal_convolution(Node& node) {
  enum Input : size_t { kX, kWeights, kBias, kPast };
  const Expansion add(node);
  for (const auto& [name, usual] : {std::pair{"ndim", 1},
                                    {"state_window", 0},
                                    {"state_update_capacity", 0},
                                    {"state_channels_last", -1},
                                    {"state_length", 0},
                                    {"input_channel_offset", 0},
                                    {"input_channels", 0}}) {
    if (node.attributes.get<int64_t>(name) != usual)
      unsupported("the attribute '{}' is not supported, unless it is {}", name, usual);
  }
  const bool is_last = node.attributes.flag("channels_last");
  const Attributes swap{{"perm", Ints{0, 2, 1}}};
  const auto channels_first = [&](const EdgePtr& x) {
    return x && is_last
               ? add("Transpose",
                     {add("Reshape", {x, add("Concat", {integers_edge({0, 0}), add.size_of(add.input(kWeights), 0)},
                                             {{"axis", int64_t{0}}})})},
                     swap)
               : x;
  };
  const auto as_given = [&](const EdgePtr& y) {
    if (!is_last) return y;
    const EdgePtr channels = add("Shape", {add.input(kX)}, {{"start", int64_t{2}}});
    return add("Reshape",
               {add("Transpose", {y}, swap), add("Concat", {integers_edge({0, 0}), channels}, {{"axis", int64_t{0}}})});
  };
  const std::vector inputs{channels_first(add.input(kX)), add.input(kWeights), add.input(kBias),
                           channels_first(add.input(kPast))};
  const Node& standard = add.node("CausalConvWithState", inputs, add.attributes({"dilation"}), 2);
  const bool activates = node.attributes.get<std::string>("activation") != "none";
  add.finish(
      {as_given(activates ? add("Swish", {standard.output(0)}) : standard.output(0)), as_given(standard.output(1))});
}

void linear_attention_gate(Node& node) {
  enum Input : size_t { kA, kBias, kScale, kB };
  const Expansion add(node);
  const EdgePtr rate = add("Softplus", {add.sum(add.cast(add.input(kA), DType::Float32), add.input(kBias))});
  add.finish({add.cast_like(add("Mul", {rate, add.input(kScale)}), add.input(kA)),
              add.wants(1) ? add("Sigmoid", {add.required(kB)}) : nullptr});
}

void gated_norm(Node& node) {
  enum Input : size_t { kX, kScale, kGate };
  const Expansion add(node);
  const EdgePtr rows = add("Concat", {integers_edge({-1}), add("Shape", {add.input(kScale)})}, {{"axis", int64_t{0}}});
  const EdgePtr normalized = add("RMSNormalization", {add("Reshape", {add.input(kX), rows}), add.input(kScale)},
                                 {{"epsilon", node.attributes.get<float>("epsilon")}});
  const bool is_sigmoid = node.attributes.get<std::string>("activation") == "sigmoid";
  add.finish({add("Mul", {add("Reshape", {normalized, add("Shape", {add.input(kX)})}, {{"allowzero", int64_t{1}}}),
                          add(is_sigmoid ? "Sigmoid" : "Swish", {add.input(kGate)})})});
}

void gated_add(Node& node) {
  const Expansion add(node);
  add.refuse_input(3, "gate_weight");
  add.finish({add.sum(add.input(0), add("Mul", {add.input(1), add.input(2)}))});
}

}  // namespace

OperatorFamily stateful_operators() {
  return {
      expanded("CausalConvWithState", causal_convolution, {2, 4}, {2, 3},
               {"activation:none|silu|swish channels_last:flag=0 dilation:int=1 input_channel_offset:int=0",
                "input_channels:int=0 ndim:int=1 state_channels_last:int=-1 state_length:int=0",
                "state_update_capacity:int=0 state_window:int=0"}),
      expanded("GatedAdd", gated_add, {3, 4}),
      expanded("GatedRMSNorm", gated_norm, {3}, {}, {"activation:silu|swish|sigmoid epsilon:float=1e-05"}),
      expanded("LinearAttentionGate", linear_attention_gate, {3, 4}, {1, 2}),
  };
}

}  // namespace ferrule::contrib
