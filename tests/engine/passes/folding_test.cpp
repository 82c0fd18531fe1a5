#include "ops/folding.h"

#include "engine/passes/sketch.h"
#include "ferrule/session.h"
#include "passes/passes.h"

namespace ferrule::testing {
namespace {

size_t nodes_left(const Sketch& m, const std::vector<EdgePtr>& outputs) {
  Graph& graph = *m.model.graph;
  for (const EdgePtr& output : outputs) graph.add_output(output);
  passes::simplify(graph, kNewestOpset);
  return graph.nodes().size();
}

EdgePtr zeros(const Shape& shape) {
  return Edge::constant(Tensor(DType::Float32, shape));
}

TEST(Folding, LeavesSlowNodesToTheRun) {
  const auto left = [](int64_t window, int64_t side) {
    const Sketch m;
    const EdgePtr picture = zeros({1, 1, 2 * window, 2 * window});
    return nodes_left(m, {m.add("MaxPool", {picture}, {{"kernel_shape", Ints{window, window}}}),
                          m.add("MatMul", {zeros({side, side}), zeros({side, side})})});
  };
  EXPECT_EQ(left(10, 20), 0U);
  EXPECT_EQ(left(1000, 2000), 2U);
}

TEST(Folding, CountsTheTextOfStringsBeforeMakingThem) {
  const auto left = [](int64_t copies) {
    const Sketch m;
    const EdgePtr text = Edge::constant(Tensor::from({1}, {std::string(10000, 'a')}));
    return nodes_left(m, {m.add("Expand", {text, integers_edge({copies})})});
  };
  EXPECT_EQ(left(200), 0U);
  EXPECT_EQ(left(200000), 1U);
}

TEST(Folding, StopsWhenManySmallNodesHaveUsedTheBudget) {
  for (const LoadBudget::Folding budget : {LoadBudget::Folding{1e4, 1e9}, {1e9, 1e4}}) {
    const Sketch m;
    m.model.graph->load_budget().folding = budget;
    const EdgePtr shared = zeros({500});
    std::vector<EdgePtr> sums;
    for (int term = 1; term <= 20; ++term) sums.push_back(m.add("Add", {shared, f(static_cast<float>(term))}));
    const size_t left = nodes_left(m, sums);
    EXPECT_GT(left, 5U);
    EXPECT_LT(left, 20U);
  }
}

TEST(Folding, HasABudgetThatASmallModelCannotRaise) {
  const Sketch m;
  Graph& graph = *m.model.graph;
  EXPECT_FALSE(spend_on_folding(graph, 1e9, 0));
  EXPECT_TRUE(spend_on_folding(graph, 0, 200 << 20));
  EXPECT_FALSE(spend_on_folding(graph, 0, 100 << 20));
}

// Without optimisation, what depends on constants alone is computed while the first run is prepared.
Session long_constant_chain(size_t memory_limit) {
  Sketch m;
  EdgePtr values = m.add("Expand", {f(1), integers_edge({1 << 18})});
  for (int step = 0; step < 120; ++step) values = m.join({values});
  m.output("y", values);
  return Session::from_bytes(m.bytes(), {.threads = 1, .optimize = false, .memory_limit = memory_limit});
}

TEST(Folding, APreparedRunKeepsOnlySoMuch) {
  EXPECT_EQ(long_constant_chain(80 << 20).run({})[0].values<float>()[0], 1);
}

TEST(Folding, PreparingARunCanBeStopped) {
  int checks = 0;
  // The limit would be passed if preparing went on.
  EXPECT_THROW(long_constant_chain(16 << 20).run({}, {.should_stop = [&] { return ++checks > 5; }}), RunError);
  EXPECT_EQ(checks, 6);
}

TEST(Folding, CanBeCancelled) {
  const Sketch m;
  const std::stop_source source;
  m.model.graph->load_budget().stop = source.get_token();
  source.request_stop();
  EXPECT_THROW(nodes_left(m, {m.add("Exp", {zeros({4})})}), RunError);
}

}  // namespace
}  // namespace ferrule::testing
