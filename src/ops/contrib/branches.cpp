// Layers of models with several residual streams. A stream is a row of [..., streams, features], or with the attribute
// num_branches a part of the last axis.
#include "ops/contrib/expansion.h"
#include "ops/families.h"

namespace ferrule::contrib {
namespace {

// All of these compute in float32.
class Streams : public Expansion {
 public:
  explicit Streams(Node& node) : Expansion(node) {
    const int64_t count = node.attributes.integer("num_branches", 0);
    require(count >= 0, "num_branches must not be negative, found {}", count);
    const Builder& add = *this;
    outer = add("Shape", {input(0)}, {{"end", int64_t{count > 0 ? -1 : -2}}});
    streams = count > 0 ? integers_edge({count}) : size_of(input(0), -2);
    features = count > 0 ? add("Div", {size_of(input(0), -1), streams}) : size_of(input(0), -1);
    x = shaped(wide(0), {outer, streams, features});
  }

  EdgePtr wide(size_t index) const { return input(index) ? cast(input(index), DType::Float32) : nullptr; }
  EdgePtr shaped(const EdgePtr& values, const std::vector<EdgePtr>& sizes) const {
    return (*this)("Reshape", {values, (*this)("Concat", sizes, {{"axis", int64_t{0}}})}, {{"allowzero", int64_t{1}}});
  }
  // One for each stream, or for each of its features.
  EdgePtr gates(size_t index) const {
    const Builder& add = *this;
    const EdgePtr rows = add("ReduceProd", {add("Concat", {outer, streams}, {{"axis", int64_t{0}}})});
    const EdgePtr width = add("Div", {add("Size", {input(index)}), add("Max", {rows, integers_edge({1})})});
    return shaped(wide(index), {outer, streams, add("Max", {width, integers_edge({1})})});
  }
  EdgePtr as_given(const EdgePtr& y) const { return cast_like(shaped(y, {(*this)("Shape", {input(0)})}), input(0)); }

  EdgePtr outer;
  EdgePtr streams;
  EdgePtr features;
  EdgePtr x;
};

// Along the last axis. The scale may be null, or have several rows.
EdgePtr normalized(const Expansion& add, const EdgePtr& x, const EdgePtr& scale, float epsilon) {
  const EdgePtr ones = add("ConstantOfShape", {add.size_of(x, -1)}, {{"value", list_tensor(Floats{1})}});
  const EdgePtr y = add("RMSNormalization", {x, ones}, {{"epsilon", epsilon}});
  return scale ? add("Mul", {y, scale}) : y;
}

void branchwise_norm(Node& node) {
  const Streams add(node);
  const EdgePtr scale = add.input(1) ? add.shaped(add.wide(1), {integers_edge({-1}), add.features}) : nullptr;
  add.finish({add.as_given(normalized(add, add.x, scale, node.attributes.get<float>("epsilon")))});
}

void mix_before(Node& node) {
  const Streams add(node);
  const EdgePtr sum =
      add("ReduceSum", {add("Mul", {add.x, add.gates(1)}), integers_edge({-2})}, {{"keepdims", int64_t{0}}});
  add.finish({add.cast_like(add.scaled(sum, node.attributes.get<float>("reduction_scale")), add.input(0))});
}

void mix_after(Node& node) {
  enum Input : size_t { kStreams, kBlockOutput, kGates, kMatrix };
  const Streams add(node);
  const EdgePtr mixed =
      add.input(kMatrix) ? add("MatMul", {add.move_axis(add.wide(kMatrix), -1, -2, "...ab->...ba"), add.x}) : add.x;
  const EdgePtr injected = add("Mul", {add.gates(kGates), add.unsqueeze(add.wide(kBlockOutput), {-2})});
  add.finish({add.as_given(add("Add", {mixed, injected}))});
}

void engram_gate(Node& node) {
  enum Input : size_t { kKey, kQuery, kValue, kKeyScale, kQueryScale, kResultScale };
  const Streams add(node);
  const float epsilon = node.attributes.get<float>("epsilon");
  const EdgePtr products = add("Mul", {normalized(add, add.x, add.wide(kKeyScale), epsilon),
                                       normalized(add, add.wide(kQuery), add.wide(kQueryScale), epsilon)});
  const EdgePtr dot = add("Div", {add("ReduceSum", {products, integers_edge({-1})}),
                                  add("Sqrt", {add.cast(add.features, DType::Float32)})});
  const EdgePtr root = add("Sqrt", {add("Max", {add("Abs", {dot}), scalar_edge(1e-6F)})});
  const EdgePtr gate = add("Sigmoid", {add("Mul", {add("Sign", {dot}), root})});
  const EdgePtr y = add("Mul", {gate, add.unsqueeze(add.wide(kValue), {-2})});
  const EdgePtr scale = add.wants(1) ? add.cast(add.required(kResultScale), DType::Float32) : nullptr;
  add.finish({add.as_given(y), scale ? add.as_given(normalized(add, y, scale, epsilon)) : nullptr});
}

void scaled_silu(Node& node) {
  const Expansion add(node);
  const EdgePtr x = add.input(0);
  const EdgePtr z = add.input(1) ? add("Mul", {x, add.cast_like(add.as_scalar(add.input(1)), x)})
                                 : add.scaled(x, node.attributes.get<float>("alpha"));
  add.finish({add("Swish", {z})});
}

}  // namespace

OperatorFamily branch_operators() {
  return {
      expanded("BranchwiseRMSNorm", branchwise_norm, {1, 2}, {}, {"epsilon:float=1e-5 num_branches:int=0"}),
      expanded("EngramGate", engram_gate, {5, 6}, {1, 2}, {"epsilon:float=1e-5"}),
      expanded("HyperConnectionPostMix", mix_after, {3, 4}, {}, {"num_branches:int=0"}),
      expanded("HyperConnectionPreMix", mix_before, {2}, {}, {"num_branches:int=0 reduction_scale:float=1"}),
      expanded("ScaledSiLU", scaled_silu, {1, 2}, {}, {"alpha:float=1"}),
  };
}

}  // namespace ferrule::contrib
