// The Gelu family, and products with an activation or a transposition folded in.
#include <algorithm>
#include <array>

#include "ops/contrib/expansion.h"
#include "ops/families.h"
#include "ops/shared_attributes.h"

namespace ferrule::contrib {
namespace {

// Gelu and BiasGelu.
void gelu(Node& node) {
  const Expansion add(node);
  add.finish({add("Gelu", {add.sum(add.input(0), add.input(1))})});
}

void fast_gelu(Node& node) {
  const Expansion add(node);
  add.finish({add("Gelu", {add.sum(add.input(0), add.input(1))}, {{"approximate", std::string("tanh")}})});
}

void quick_gelu(Node& node) {
  const Expansion add(node);
  const EdgePtr x = add.input(0);
  add.finish({add("Mul", {x, add("Sigmoid", {add.scaled(x, node.attributes.get<float>("alpha"))})})});
}

// `parameters` are attributes of the standard operator `name`.
EdgePtr activate(const Expansion& add, const EdgePtr& x, std::string_view name, const Attributes& parameters) {
  constexpr std::array<std::string_view, 11> kActivations{"Elu",      "HardSigmoid", "HardSwish",      "LeakyRelu",
                                                          "Relu",     "Selu",        "Sigmoid",        "Softplus",
                                                          "Softsign", "Tanh",        "ThresholdedRelu"};
  if (name.empty()) return x;
  if (std::ranges::find(kActivations, name) == kActivations.end()) {
    unsupported("the activation {} is not supported", quote(name));
  }
  return add(name, {x}, parameters);
}

void fused_conv(Node& node) {
  const Expansion add(node);
  const Attributes geometry = add.attributes({"auto_pad", "dilations", "group", "kernel_shape", "pads", "strides"});
  const EdgePtr y = add.sum(add("Conv", {add.input(0), add.input(1), add.input(2)}, geometry), add.input(3));
  const std::string name = node.attributes.get<std::string>("activation");
  const Floats values = node.attributes.reals("activation_params");
  const size_t count = name == "Clip" || name == "HardSigmoid" ? 2 : name == "LeakyRelu" ? 1 : 0;
  require(count == 0 || values.size() == count, "{} takes {} activation_params, found {}", name, count, values.size());
  if (name == "Clip") {
    const auto bound = [&](size_t index) { return add.cast_like(scalar_edge(values[index]), y); };
    return add.finish({add("Clip", {y, bound(0), bound(1)})});
  }
  Attributes parameters;
  for (size_t index = 0; index < count; ++index) parameters.set(index == 0 ? "alpha" : "beta", values[index]);
  add.finish({activate(add, y, name, parameters)});
}

void fused_gemm(Node& node) {
  const Expansion add(node);
  Attributes parameters;
  for (const std::string name : {"alpha", "beta", "gamma"}) {
    if (const auto* value = node.attributes.find<float>("activation_" + name)) parameters.set(name, *value);
  }
  const EdgePtr y = add("Gemm", node.inputs(), add.attributes({"alpha", "beta", "transA", "transB"}));
  add.finish({activate(add, y, node.attributes.get<std::string>("activation"), parameters)});
}

void fused_matmul(Node& node) {
  const Expansion add(node);
  const auto operand = [&](size_t index, const std::string& letter) {
    EdgePtr x = add.input(index);
    if (node.attributes.flag("transBatch" + letter)) x = add.move_axis(x, 0, -2, "a...b->...ab");
    // Transposing a vector changes nothing.
    if (node.attributes.flag("trans" + letter) && !x->fact.has_rank(1)) x = add.move_axis(x, -1, -2, "...ab->...ba");
    return x;
  };
  add.finish({add.scaled(add("MatMul", {operand(0, "A"), operand(1, "B")}), node.attributes.get<float>("alpha"))});
}

}  // namespace

OperatorFamily fused_operators() {
  return {
      expanded("BiasGelu", gelu, {2}),
      expanded("FastGelu", fast_gelu, {1, 2}),
      expanded("FusedConv", fused_conv, {2, 4}, {},
               {kConvolutionAttributes, "activation:string= activation_params:floats"}),
      expanded("FusedGemm", fused_gemm, {2, 3}, {},
               {"activation:string= activation_alpha:float activation_beta:float activation_gamma:float",
                "alpha:float=1 beta:float=1 transA:flag=0 transB:flag=0"}),
      expanded("FusedMatMul", fused_matmul, {2}, {},
               {"alpha:float=1 transA:flag=0 transB:flag=0 transBatchA:flag=0 transBatchB:flag=0"}),
      expanded("Gelu", gelu),
      expanded("QuickGelu", quick_gelu, {}, {}, {"alpha:float=1.702"}),
      // FusedMatMul's earlier name.
      expanded("TransposeMatMul", fused_matmul, {2}, {}, {"alpha:float=1 transA:flag=0 transB:flag=0"}),
  };
}

}  // namespace ferrule::contrib
