#include <gmock/gmock.h>

#include "engine/passes/sketch.h"
#include "passes/passes.h"

namespace ferrule::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::ThrowsMessage;
using Body = FunctionRef<std::vector<EdgePtr>(const Builder& add, const std::vector<EdgePtr>& carried)>;

Node& add_loop(const Builder& add, const std::vector<EdgePtr>& initial, Body make, size_t scans = 0) {
  std::vector<EdgePtr> inputs{scalar_edge(int64_t{2}), nullptr};
  inputs.insert(inputs.end(), initial.begin(), initial.end());
  Node& loop = add.node("Loop", inputs, {}, initial.size() + scans);
  Graph& body = loop.add_subgraph("body");
  for (size_t index = 0; index < inputs.size(); ++index) body.add_input("", {});
  body.add_output(body.inputs()[1]);
  for (const EdgePtr& edge : make(Builder(body.result()), {body.inputs().begin() + 2, body.inputs().end()}))
    body.add_output(edge);
  return loop;
}

std::string inferred(const Sketch& m, const EdgePtr& edge) {
  passes::infer(*m.model.graph);
  return to_string(edge->fact.type());
}

TEST(Infer, FollowsSizesThroughArithmetic) {
  Sketch m;
  const EdgePtr x = m.x({-1, -1, 6});
  const EdgePtr rows = m.add("Mul", {m.size(x, 0), m.size(x, -2)});
  const EdgePtr sizes = m.join({rows, m.add("Div", {m.size(x, 2), scalar_edge(int64_t{4})}), m.add("Neg", {rows})});
  const EdgePtr is_negative = m.add("Less", {sizes, scalar_edge(int64_t{0})});
  const EdgePtr is_free = m.add("Equal", {sizes, scalar_edge(int64_t{-1})});
  passes::infer(*m.model.graph);
  const Dim product = (*x->fact.dims)[0] * (*x->fact.dims)[1];
  EXPECT_TRUE(surely_equal(*sizes->fact.elements, {product, 1, product * -1}));
  EXPECT_EQ(to_string(*is_negative->fact.elements), "[0, 0, ?]");
  EXPECT_EQ(to_string(*is_free->fact.elements), "[0, 0, ?]");
  EXPECT_FALSE(sizes->fact.constant);
}

TEST(Infer, KnowsNothingOfArithmeticThatWrapsOrFails) {
  Sketch m;
  const EdgePtr x = m.x({-1, 3});
  const EdgePtr large = m.add("Mul", {m.size(x, 1), integers_edge({int64_t{1} << 30})});
  const std::vector<EdgePtr> unknown{m.add("Add", {m.size(x, 0), integers_edge({INT64_MAX})}),
                                     m.cast(large, DType::Int32), m.add("Div", {m.size(x, 1), integers_edge({0})}),
                                     m.size(x, 2)};
  passes::infer(*m.model.graph);
  for (const EdgePtr& edge : unknown) EXPECT_FALSE(edge->fact.elements) << to_string(*edge->producer());
}

TEST(Infer, NamesTheNodeWhoseRuleFails) {
  const Sketch m;
  m.add.node("Add", {Edge::constant(Tensor(DType::Float32, {2})), Edge::constant(Tensor(DType::Float32, {3}))}).name =
      "odd";
  EXPECT_THAT([&] { passes::infer(*m.model.graph); }, ThrowsMessage<ModelError>(HasSubstr("Add node 'odd'")));
}

TEST(Infer, MergesBranchesAndForgivesTheirFaults) {
  Sketch m;
  const EdgePtr x = m.x({2, 3});
  Node& node = m.add.node("If", {m.x({}, DType::Bool)}, {}, 3);
  Graph& first = node.add_subgraph("then_branch");
  for (int index = 0; index < 3; ++index) first.add_output(x);
  Graph& second = node.add_subgraph("else_branch");
  const Builder add(second.result());
  second.add_output(add("Concat", {x, x}, axis(0)));
  second.add_output(add("Reshape", {x, integers_edge({6})}));
  second.add_output(add("Reshape", {x, integers_edge({5})}));
  EXPECT_EQ(inferred(m, node.output(0)), "float32[?, 3]");
  EXPECT_EQ(inferred(m, node.output(1)), "float32[...]");
  EXPECT_EQ(inferred(m, node.output(2)), "float32[...]");
}

TEST(Infer, KeepsOnlyTheInvariantSizesOfALoop) {
  Sketch m;
  const EdgePtr x = m.x({2, 3});
  const auto body = [](const Builder& add, const std::vector<EdgePtr>& carried) {
    // The third value takes the second's shape, a turn later.
    return std::vector{add("Relu", {carried[0]}), add("Concat", {carried[1], carried[0]}, axis(0)), carried[1],
                       add("Unsqueeze", {carried[3], integers_edge({0})}), carried[0]};
  };
  const Node& loop = add_loop(m.add, {x, x, x, x}, body, 1);
  EXPECT_EQ(inferred(m, loop.output(0)), "float32[2, 3]");
  EXPECT_EQ(inferred(m, loop.output(1)), "float32[?, 3]");
  EXPECT_EQ(inferred(m, loop.output(2)), "float32[?, 3]");
  EXPECT_EQ(inferred(m, loop.output(3)), "float32[...]");
  EXPECT_EQ(inferred(m, loop.output(4)), "float32[?, 2, 3]");
}

// Each loop is first inferred on a wrong assumption, so retries that multiplied would never end.
EdgePtr nested_growth(const Builder& outer, const EdgePtr& seed, int depth) {
  if (depth == 0) return seed;
  const auto body = [&](const Builder& add, const std::vector<EdgePtr>& carried) {
    return std::vector{add("Concat", {carried[0], nested_growth(add, seed, depth - 1)}, axis(0))};
  };
  return add_loop(outer, {seed}, body).output();
}

TEST(Infer, CopesWithDeeplyNestedLoops) {
  Sketch m;
  EXPECT_EQ(inferred(m, nested_growth(m.add, m.x({1, 3}), 60)), "float32[?, 3]");
}

}  // namespace
}  // namespace ferrule::testing
