#include <cfloat>

#include "engine/passes/sketch.h"

namespace ferrule::testing {
namespace {

EdgePtr mul(const Sketch& m, const EdgePtr& a, const EdgePtr& b) {
  return m.add("Mul", {a, b});
}

EdgePtr plus(const Sketch& m, const EdgePtr& a, const EdgePtr& b) {
  return m.add("Add", {a, b});
}

// Makes `edge` an output of the model as well.
EdgePtr shown(Sketch& m, const EdgePtr& edge) {
  m.output("shown", edge);
  return edge;
}

EdgePtr erf_gate(const Sketch& m, const EdgePtr& x, const EdgePtr& root = f(1.4142135F)) {
  return plus(m, m.add("Erf", {m.add("Div", {x, root})}), f(1));
}

EdgePtr tanh_gate(const Sketch& m, const EdgePtr& x, const EdgePtr& cube) {
  return plus(m, f(1), m.add("Tanh", {mul(m, f(0.797885F), plus(m, x, mul(m, cube, f(0.044715F))))}));
}

TEST(Recognize, Gelu) {
  check({{"Gelu", MODEL(mul(m, mul(m, x, erf_gate(m, x)), f(0.5F)))},
         {"Gelu", MODEL(mul(m, erf_gate(m, x), mul(m, f(0.5F), x)))},
         {"Gelu", MODEL(mul(m, x, m.add("Div", {erf_gate(m, x), f(2)})))},
         {"Gelu", MODEL(mul(m, mul(m, x, f(0.5F)), tanh_gate(m, x, m.add("Pow", {x, f(3)}))))},
         {"Gelu", MODEL(mul(m, x, mul(m, f(0.5F), tanh_gate(m, x, mul(m, x, mul(m, x, x))))))},
         {"Add Div Erf Mul Mul", MODEL(mul(m, mul(m, x, erf_gate(m, x)), f(0.501F)))},
         {"Add Div Erf Mul Mul", MODEL(mul(m, mul(m, x, erf_gate(m, x, f(1.414F))), f(0.5F)))},
         {"Add Div Erf Mul Mul", MODEL(mul(m, mul(m, x, shown(m, erf_gate(m, x))), f(0.5F)))},
         {"Add Div Erf Mul Mul", MODEL(mul(m, mul(m, m.x({6}), erf_gate(m, x)), f(0.5F)))},
         {"Add Div Erf Mul Mul", MODEL(mul(m, mul(m, x, erf_gate(m, x)), m.reshape(f(0.5F), {1, 1, 1, 1})))}});
}

EdgePtr relu6_gate(const Sketch& m, const EdgePtr& x, float top = 6) {
  return m.add("Clip", {plus(m, x, f(3)), f(0), f(top)});
}

EdgePtr silu(const Sketch& m, const EdgePtr& x) {
  return mul(m, x, m.add("Sigmoid", {x}));
}

TEST(Recognize, OtherGatedActivations) {
  check({{"Swish", MODEL(silu(m, x))},
         {"Swish", MODEL(mul(m, m.add("Sigmoid", {mul(m, x, f(1.702F))}), x))},
         {"Mish", MODEL(mul(m, x, m.add("Tanh", {m.add("Softplus", {x})})))},
         {"HardSwish", MODEL(mul(m, x, m.add("HardSigmoid", {x}, {{"alpha", 1.0F / 6}})))},
         {"HardSwish", MODEL(m.add("Div", {mul(m, x, relu6_gate(m, x)), f(6)}))},
         {"HardSwish", MODEL(mul(m, x, m.add("Div", {relu6_gate(m, x), f(6)})))},
         {"HardSigmoid Mul", MODEL(mul(m, x, m.add("HardSigmoid", {x})))},
         {"Add Clip Div", MODEL(m.add("Div", {relu6_gate(m, x, 4), f(6)}))},
         {"Mul Mul Sigmoid", MODEL(mul(m, x, m.add("Sigmoid", {mul(m, x, m.weights({6}))})))},
         {"Mul Sigmoid", MODEL(silu(m, m.x({3}, DType::Float64)))}});
}

EdgePtr mean(const Sketch& m, const EdgePtr& x, const Ints& axes = {-1}, int64_t keeps = 1) {
  return m.add("ReduceMean", {x, integers_edge(axes)}, {{"keepdims", keeps}});
}

EdgePtr centered(const Sketch& m, const EdgePtr& x, const Ints& axes = {-1}) {
  return m.add("Sub", {x, mean(m, x, axes)});
}

EdgePtr deviation(const Sketch& m, const EdgePtr& x, const Ints& axes = {-1}, int64_t keeps = 1) {
  return m.add("Sqrt", {plus(m, mean(m, m.add("Pow", {x, f(2)}), axes, keeps), f(0.1F))});
}

EdgePtr rms(const Sketch& m, const EdgePtr& x, const Ints& axes = {-1}, int64_t keeps = 1) {
  return m.add("Div", {x, deviation(m, x, axes, keeps)});
}

EdgePtr affine(Sketch& m, const EdgePtr& x, const Ints& sizes = {6}) {
  return plus(m, m.weights(sizes), mul(m, x, m.weights(sizes)));
}

EdgePtr tensorflow_norm(Sketch& m, const EdgePtr& x) {
  const EdgePtr center = m.add("GlobalAveragePool", {x});
  const EdgePtr factor = mul(m, m.add("Reciprocal", {deviation(m, m.add("Sub", {x, center}))}), m.weights({6}));
  return plus(m, mul(m, x, factor), m.add("Sub", {m.weights({6}), mul(m, center, factor)}));
}

EdgePtr flax_norm(Sketch& m, const EdgePtr& x) {
  const EdgePtr variance = m.add("Sub", {mean(m, mul(m, x, x)), mul(m, mean(m, x), mean(m, x))});
  const EdgePtr inverse = m.add("Pow", {plus(m, m.add("Max", {f(0), variance}), f(0.1F)), f(-0.5F)});
  return mul(m, centered(m, x), mul(m, inverse, m.weights({1, 1, 6})));
}

TEST(Recognize, Norms) {
  check({{"LayerNormalization", MODEL(affine(m, rms(m, centered(m, x))))},
         {"LayerNormalization", MODEL(affine(m, rms(m, centered(m, x, {1, 2}), {-1, -2}), {4, 6}))},
         {"LayerNormalization", MODEL(rms(m, centered(m, m.x({2, -1}))))},
         {"LayerNormalization", tensorflow_norm},
         {"LayerNormalization", flax_norm},
         {"RMSNormalization", MODEL(mul(m, m.weights({6}), mul(m, x, m.add("Div", {f(1), deviation(m, x)}))))},
         {"Add RMSNormalization", MODEL(affine(m, rms(m, x)))},
         {"Add LayerNormalization Mul", MODEL(affine(m, rms(m, centered(m, x)), {4, 1}))},
         {"Add LayerNormalization Mul", MODEL(affine(m, rms(m, centered(m, x)), {1, 1, 1, 6}))},
         {"Add LayerNormalization Mul", MODEL(affine(m, affine(m, rms(m, centered(m, x)))))},
         {"Add LayerNormalization Mul", MODEL(affine(m, shown(m, rms(m, centered(m, x)))))},
         {"RMSNormalization ReduceMean Sub", MODEL(rms(m, centered(m, x, {1})))},
         {"RMSNormalization ReduceMean Sub", MODEL(rms(m, shown(m, centered(m, x))))},
         {"Add Div Pow ReduceMean Sqrt", MODEL(rms(m, x, {1}))},
         {"Add Div Pow ReduceMean Sqrt", MODEL(rms(m, m.x({3, 3}), {1}, 0))}});
}

EdgePtr flat_dense(Sketch& m, const EdgePtr& x, const Ints& bias, const Ints& result, float alpha = 1) {
  return m.reshape(m.add("Gemm", {m.reshape(x, {-1, 6}), m.weights({6, 5}), m.weights(bias)}, {{"alpha", alpha}}),
                   result);
}

TEST(Recognize, DenseLayersBetweenReshapes) {
  check({{"Add MatMul", MODEL(flat_dense(m, x, {5}, {2, 4, 5}))},
         {"MatMul", MODEL(m.reshape(m.add("MatMul", {m.reshape(x, {8, 6}), m.weights({6, 5})}), {2, 4, 5}))},
         {"Gemm Reshape Reshape", MODEL(flat_dense(m, x, {5}, {4, 2, 5}))},
         {"Gemm Reshape Reshape", MODEL(flat_dense(m, x, {8, 5}, {2, 4, 5}))},
         {"Gemm Reshape Reshape", MODEL(flat_dense(m, x, {5}, {2, 4, 5}, 2))}},
        {2, 4, 6});
}

// From [batch, length, heads, depth] and back, with `middle` between the product and the Softmax.
using Middle = EdgePtr (*)(Sketch& m, const EdgePtr& scores);
// As MODEL, under names that can be nested in one.
#define STEP(expression) []([[maybe_unused]] Sketch& n, const EdgePtr& s) { return expression; }

EdgePtr attention(Sketch& m, Middle middle, Middle weigh = MODEL(m.add("Softmax", {x}))) {
  const auto heads = [&](const Ints& perm) { return m.transpose(m.x({-1, 3, 2, 4}), perm); };
  const EdgePtr queries = mul(m, heads({0, 2, 1, 3}), f(0.5F));
  const EdgePtr weights = weigh(m, middle(m, m.add("MatMul", {queries, heads({0, 2, 3, 1})})));
  return m.transpose(m.add("MatMul", {weights, heads({0, 2, 1, 3})}), {0, 2, 1, 3});
}

EdgePtr filled(Sketch& m, const EdgePtr& scores, float fill) {
  return m.add("Where", {m.x({3, 3}, DType::Bool), scores, f(fill)});
}

EdgePtr guarded_softmax(Sketch& m, const EdgePtr& scores) {
  const EdgePtr weights = m.add("Softmax", {scores});
  return m.add("Where", {m.add("IsNaN", {weights}), f(0), weights});
}

TEST(Recognize, Attention) {
  check({{"ScaledAttention", MODEL(attention(m, STEP(s)))},
         {"ScaledAttention", MODEL(attention(m, STEP(plus(n, n.x({-1, 1, 1, 3}), n.add("Div", {s, f(3)})))))},
         {"Add Mul ScaledAttention",
          MODEL(attention(m, STEP(mul(n, plus(n, plus(n, s, n.x({3})), n.x({2, 3, 3})), f(2)))))},
         {"ScaledAttention Where", MODEL(attention(m, STEP(filled(n, s, -1e9F))))},
         {"ScaledAttention Where", MODEL(attention(m, STEP(filled(n, s, -1))))},
         {"Add ScaledAttention Where", MODEL(attention(m, STEP(plus(n, filled(n, s, -1e9F), n.x({3})))))},
         {"And ScaledAttention Where Where", MODEL(attention(m, STEP(filled(n, filled(n, s, -2), 1))))},
         {"ScaledAttention Where", MODEL(attention(m, STEP(filled(n, plus(n, s, n.x({3})), -FLT_MAX))))},
         {"ScaledAttention", MODEL(attention(m, STEP(plus(n, s, n.reshape(f(-INFINITY), {1}))), guarded_softmax))},
         {"ScaledAttention", MODEL(attention(m, STEP(plus(n, s, n.x({-1, 2, 1, 1})))))}});
}

TEST(Recognize, NearMissesOfAttention) {
  for (const Middle make : std::initializer_list<Middle>{
           MODEL(attention(m, STEP(mul(n, s, n.weights({3}))))),
           MODEL(attention(m, STEP(shown(n, s)))),
           MODEL(attention(m, STEP(s), STEP(shown(n, n.add("Softmax", {s}))))),
           MODEL(attention(m, STEP(s), STEP(n.add("Softmax", {s}, axis(2))))),
           MODEL(attention(m, STEP(n.reshape(s, {-1, 1, 6, 3})))),
       }) {
    Sketch m;
    EXPECT_EQ(m.optimized({make(m, nullptr)}).find("ScaledAttention"), std::string::npos) << listing(m.result());
  }
}

TEST(Recognize, AttentionOverMergedBatchAndHeads) {
  Sketch m;
  const EdgePtr x = m.x({-1, -1, 2, 4});
  const EdgePtr batch = m.size(x, 0);
  const EdgePtr length = m.size(x, 1);
  const auto reshape = [&](const EdgePtr& edge, const std::vector<EdgePtr>& sizes) {
    return m.add("Reshape", {edge, m.join(sizes)});
  };
  const EdgePtr stacks = mul(m, batch, integers_edge({2}));
  const EdgePtr heads = reshape(m.transpose(x, {0, 2, 1, 3}), {stacks, integers_edge({-1, 4})});
  const EdgePtr scores =
      reshape(m.add("MatMul", {heads, m.transpose(heads, {0, 2, 1})}), {batch, integers_edge({2}), length, length});
  const EdgePtr masked = reshape(plus(m, scores, m.x({-1, 1, 1, -1})), {stacks, length, length});
  const EdgePtr mixed = reshape(m.add("MatMul", {m.add("Softmax", {masked}), heads}),
                                {batch, integers_edge({2}), length, integers_edge({4})});
  EXPECT_EQ(m.optimized({m.transpose(mixed, {0, 2, 1, 3})}), "ScaledAttention");
}

TEST(Recognize, AttentionWithABiasForRowsAndColumnsOfAnImage) {
  Sketch m;
  const EdgePtr x = m.x({2, 6, 4});
  EdgePtr scores = m.reshape(m.add("MatMul", {x, m.transpose(x, {0, 2, 1})}), {2, 6, 2, 3});
  scores = plus(m, scores, m.x({2, 6, 2, 1}));
  scores = m.reshape(plus(m, scores, m.x({2, 6, 1, 3})), {2, 6, 6});
  EXPECT_EQ(m.optimized({m.add("MatMul", {m.add("Softmax", {scores}), x})}), "Add Reshape ScaledAttention");
}

}  // namespace
}  // namespace ferrule::testing
