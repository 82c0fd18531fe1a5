#include <gmock/gmock.h>

#include <numbers>

#include "base/convert.h"
#include "engine/passes/sketch.h"
#include "ferrule/session.h"
#include "graph/query.h"
#include "passes/passes.h"
#include "session/compile.h"

namespace ferrule::testing {
namespace {

using ::testing::ElementsAre;

Tensor narrow(const std::vector<float>& values, DType dtype = DType::Float16) {
  return converted(list_tensor(values), dtype);
}

EdgePtr number(double value, DType dtype = DType::Float16) {
  return Edge::constant(converted(Tensor::scalar(value), dtype));
}

EdgePtr narrow_weights(Sketch& m, const Ints& sizes) {
  return Edge::constant(converted(*m.weights(sizes, 1)->constant(), DType::Float16));
}

// The result for the input x0, which must not depend on optimisation.
std::vector<double> result_of(Sketch& m, const EdgePtr& y, const Tensor& x) {
  m.output("y", y);
  const auto run = [&](bool optimize) {
    return to_doubles(
        Session::from_bytes(m.bytes(), {.threads = 1, .optimize = optimize}).run({{"x0", x}})[0].tensor());
  };
  EXPECT_EQ(run(true), run(false));
  return run(false);
}

// The operators that the neutral passes leave, in order. A Cast is called by the type that it gives.
std::string operators_of(Sketch& m, const std::vector<EdgePtr>& outputs) {
  Graph& graph = *m.model.graph;
  for (const EdgePtr& output : outputs) graph.add_output(output);
  analyze(graph);
  passes::simplify(graph, kNewestOpset);
  passes::recognize(graph);
  passes::simplify(graph, kNewestOpset);
  std::string names;
  for_each_node(graph, [&](const Node& node) {
    names += (names.empty() ? "" : " ") + (node.is("Cast") ? to_string(node.output()->fact.dtype) : node.op_type);
  });
  return names;
}

// What Sqrt(between(x * x)) gives for 300, whose square is past float16's range.
double root_of_square(EdgePtr (*between)(Sketch& m, const EdgePtr& x)) {
  Sketch m;
  const EdgePtr x = m.x({1}, DType::Float16);
  return result_of(m, m.add("Sqrt", {between(m, m.add("Mul", {x, x}))}), narrow({300})).front();
}

TEST(Halves, AreNotRoundedBetweenNodes) {
  EXPECT_EQ(root_of_square(MODEL(x)), 300);
  EXPECT_EQ(root_of_square(MODEL(m.reshape(m.join({x, Edge::constant(narrow({1}))}), {2, 1}))), 300);
  EXPECT_EQ(root_of_square(MODEL(m.cast(x, DType::Float32))), 300);
  EXPECT_EQ(root_of_square(MODEL(m.cast(x, DType::Float16))), 300);
  EXPECT_EQ(root_of_square(MODEL(m.add("CastLike", {x, number(0)}))), 300);
}

TEST(Halves, RoundAtACastAndWhereTheirBitsCount) {
  EXPECT_EQ(root_of_square(MODEL(m.cast(m.cast(x, DType::Float32), DType::Float16))), INFINITY);
  Sketch m;
  const EdgePtr x = m.x({1}, DType::Float16);
  const EdgePtr bits = m.add("BitCast", {m.add("Add", {x, x})}, {{"to", static_cast<int64_t>(DType::UInt16)}});
  EXPECT_THAT(result_of(m, bits, narrow({0.5})), ElementsAre(0x3C00));
}

TEST(Halves, BFloat16KeepsSmallTerms) {
  Sketch m;
  const EdgePtr large = number(1024, DType::BFloat16);
  const EdgePtr y = m.add("Sub", {m.add("Add", {m.x({1}, DType::BFloat16), large}), large});
  EXPECT_THAT(result_of(m, y, narrow({1}, DType::BFloat16)), ElementsAre(1));
}

TEST(Halves, StayWideInsideSubgraphsAndOnTheWayIntoThem) {
  Sketch m;
  const EdgePtr x = m.x({1}, DType::Float16);
  const EdgePtr square = m.add("Mul", {x, x});
  Graph& graph = *m.model.graph;
  Node& loop =
      graph.insert(graph.result(), {.op_type = "Loop", .opset = kNewestOpset}, {scalar_edge(int64_t{2}), nullptr, x});
  Graph& body = loop.add_subgraph("body");
  body.add_input("turn", Fact::of_tensor(DType::Int64, {}));
  body.add_output(body.add_input("goes_on", Fact::of_tensor(DType::Bool, {})));
  const EdgePtr carried = body.add_input("carried", x->fact);
  const Builder add(body.result());
  body.add_output(add("Div", {add("Add", {square, add("Mul", {carried, x})}), x}));
  bind(loop);
  loop.output()->fact = x->fact;
  EXPECT_THAT(result_of(m, loop.output(), narrow({300})), ElementsAre(900));
}

TEST(Halves, StayWideInsideExpansions) {
  Sketch m;
  const EdgePtr x = m.x({1, 1, 2}, DType::Float16);
  const Node& norm =
      m.add.node("SkipSimplifiedLayerNormalization", {x, x, Edge::constant(narrow({1, 1}))}, {}, 1, kMicrosoftDomain);
  norm.output()->fact = x->fact;
  EXPECT_THAT(result_of(m, norm.output(), narrow({40000, 40000}).reshaped({1, 1, 2})), ElementsAre(1, 1));
}

TEST(Halves, AnExpansionDoesNotRoundItsAttributes) {
  Sketch m;
  const EdgePtr x = m.x({1, 1}, DType::Float16);
  const Node& product = m.add.node("FusedMatMul", {x, x}, {{"alpha", 0x1p-26F}}, 1, kMicrosoftDomain);
  product.output()->fact = x->fact;
  EXPECT_THAT(result_of(m, product.output(), narrow({8192}).reshaped({1, 1})), ElementsAre(1));
}

EdgePtr gelu(Sketch& m, const EdgePtr& x, const EdgePtr& root) {
  const DType dtype = x->fact.dtype;
  const EdgePtr gate = m.add("Add", {m.add("Erf", {m.add("Div", {x, root})}), number(1, dtype)});
  return m.add("Mul", {m.add("Mul", {x, gate}), number(0.5, dtype)});
}

TEST(Halves, PatternsAllowForTheRoundingOfTheirNumbersAndNoMore) {
  const auto optimized = [](DType dtype, double root) {
    Sketch m;
    return operators_of(m, {gelu(m, m.x({4}, dtype), number(root, dtype))});
  };
  EXPECT_EQ(optimized(DType::Float16, std::numbers::sqrt2), "float32 Gelu float16");
  EXPECT_EQ(optimized(DType::BFloat16, std::numbers::sqrt2), "float32 Gelu bfloat16");
  EXPECT_EQ(optimized(DType::Float16, 1.417), "float32 Div Erf Add Mul Mul float16");
  EXPECT_EQ(optimized(DType::Float32, 1.4140625), "Div Erf Add Mul Mul");
}

TEST(Halves, WeightsKeepOneCastForAllUses) {
  Sketch m;
  const EdgePtr table = narrow_weights(m, {64, 64});
  const EdgePtr rows = m.add("Gather", {table, m.x({3}, DType::Int64)});
  const EdgePtr twice = m.add("MatMul", {m.add("MatMul", {rows, table}), table});
  const EdgePtr y = m.add("MatMul", {m.add("Add", {twice, narrow_weights(m, {64})}), m.transpose(table, {1, 0})});
  EXPECT_EQ(operators_of(m, {y}), "Gather float32 float32 MatMul MatMul Add Transpose MatMul float16");
  EXPECT_EQ(table->uses().size(), 2U);
}

TEST(Halves, BatchNormalizationFoldsIntoNarrowWeights) {
  Sketch m;
  std::vector inputs{m.add("Conv", {m.x({1, 16, 5, 5}, DType::Float16), narrow_weights(m, {16, 16, 3, 3})})};
  while (inputs.size() < 5) inputs.push_back(narrow_weights(m, {16}));
  EXPECT_EQ(operators_of(m, {m.add("BatchNormalization", inputs)}), "float32 Conv float16");
}

TEST(Halves, ACacheIsOnlyCopiedOnItsWayThrough) {
  Sketch m;
  const EdgePtr x = m.add("Relu", {m.x({1, 4}, DType::Float16)});
  const EdgePtr past = m.x({-1, 4}, DType::Float16);
  const EdgePtr present = m.join({past, x});
  const EdgePtr weights = m.add("Softmax", {m.add("MatMul", {x, m.transpose(present, {1, 0})})});
  EXPECT_EQ(operators_of(m, {m.add("MatMul", {weights, present}), present}),
            "float32 Relu float16 Concat float32 ScaledAttention float16");
  EXPECT_EQ(m.model.graph->outputs()[1]->producer()->input(0), past);
}

TEST(Halves, AttentionKeepsItsCacheNarrow) {
  Sketch m;
  const EdgePtr x = m.add("Relu", {m.x({1, 2, 1, 4}, DType::Float16)});
  const EdgePtr past = m.x({1, 2, -1, 4}, DType::Float16);
  const std::vector outputs = m.add.node("Attention", {x, x, x, nullptr, past, past}, {}, 3).outputs();
  EXPECT_EQ(operators_of(m, outputs), "float32 Relu float16 NarrowCacheAttention float16");
}

}  // namespace
}  // namespace ferrule::testing
