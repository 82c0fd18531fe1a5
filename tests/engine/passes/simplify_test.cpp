#include "base/limits.h"
#include "engine/passes/sketch.h"
#include "passes/passes.h"

namespace ferrule::testing {
namespace {

EdgePtr slice(const Sketch& m, const EdgePtr& x, int64_t start, int64_t end, int64_t step) {
  return m.add("Slice", {x, integers_edge({start}), integers_edge({end}), integers_edge({1}), integers_edge({step})});
}

TEST(Simplify, DropsWhatDoesNothing) {
  check({{"", MODEL(m.add("Dropout", {m.add("Identity", {x}), f(0.5F)}))},
         {"", MODEL(m.cast(m.cast(x, DType::Float64), DType::Float32))},
         {"", MODEL(m.add("Mul", {f(1), m.add("Div", {x, f(1)})}))},
         {"", MODEL(m.add("Add", {m.add("Sub", {x, f(0)}), f(-0.0F)}))},
         {"", MODEL(m.add("Expand", {m.reshape(x, {0, 4, 6}), m.add("Shape", {x})}))},
         {"", MODEL(m.add("Pad", {slice(m, x, 0, 9, 1), integers_edge(Ints(6))}))},
         {"", MODEL(m.join({m.weights({0, 4, 6}), x}))}});
}

TEST(Simplify, KeepsWhatDoesLittle) {
  check({{"Cast Cast", MODEL(m.cast(m.cast(x, DType::Float16), DType::Float32))},
         {"Cast Cast", MODEL(m.cast(m.cast(x, DType::Int64), DType::Float32))},
         {"Add", MODEL(m.add("Add", {x, f(0)}))},
         {"Sub", MODEL(m.add("Sub", {f(0), x}))},
         {"Div", MODEL(m.add("Div", {f(1), x}))},
         {"Mul", MODEL(m.add("Mul", {x, Edge::constant(Tensor::from<float>({1, 1, 1, 1}, {1}))}))},
         {"Slice", MODEL(slice(m, x, -1, INT64_MIN, -1))},
         {"Pad", MODEL(m.add("Pad", {x, integers_edge({0, 1, 0, 0, -1, 0})}))},
         {"Dropout", MODEL(m.add("Dropout", {x, f(0), m.x({}, DType::Bool)}))}});
}

TEST(Simplify, MergesTransposesAndViews) {
  check(
      {{"", MODEL(m.transpose(m.transpose(x, {1, 2, 0}), {2, 0, 1}))},
       {"Transpose", MODEL(m.transpose(m.add("Transpose", {x}), {1, 0, 2}))},
       {"Reshape", MODEL(m.add("Unsqueeze", {m.add("Flatten", {x}), integers_edge({1})}))},
       {"Reshape", MODEL(m.transpose(m.reshape(x, {0, 1, 24}), {0, 2, 1}))},
       {"Reshape Transpose", MODEL(m.reshape(m.transpose(m.reshape(x, {-1, 6, 4}), {0, 2, 1}), {-1, 4, 2, 3}))},
       {"Gather Transpose", MODEL(m.add("Gather", {m.transpose(x, {1, 2, 0}), scalar_edge(int64_t{-1})}))},
       {"Gather",
        MODEL(m.reshape(m.add.node("Split", {m.transpose(x, {1, 0, 2})}, {{"num_outputs", int64_t{4}}}, 4).output(2),
                        {-1, 6}))},
       {"Transpose", MODEL(m.reshape(m.transpose(m.reshape(m.x({2, 3, 4, 6}), {-1, 4, 6}), {0, 2, 1}), {2, 3, 6, 4}))},
       {"Reshape Reshape Transpose", MODEL(m.reshape(m.transpose(m.reshape(x, {-1, 6, 4}), {0, 2, 1}), {-1, 6, 4}))},
       {"Gather Shape", MODEL(m.add("Shape", {m.transpose(x, {1, 0, 2})}))}});
}

TEST(Simplify, GivesReshapeAConstantTargetWhereThatIsSure) {
  check({{"Reshape", MODEL(m.add("Reshape", {x, m.join({m.size(x, 0), m.size(x, 1), integers_edge({2, -1})})}))},
         {"Reshape", MODEL(m.add("Reshape", {x, m.join({m.add("Mul", {m.size(x, 0), m.size(x, 1)}), m.size(x, 2)})}))},
         {"Concat Gather Gather Reshape Shape",
          MODEL(m.add("Reshape", {x, m.join({m.size(x, 1), m.size(x, 0), integers_edge({6})})}))}},
        {-1, -1, 6});
}

TEST(Simplify, FoldsConstantsAndKnownSizes) {
  check({{"Add", MODEL(m.add("Add", {x, m.transpose(m.add("Exp", {m.weights({6, 4})}), {1, 0})}))},
         {"Mul", MODEL(m.add("Mul", {x, m.add("Sqrt", {m.cast(m.size(x, 2), DType::Float32)})}))},
         {"Mul", MODEL(m.add("Mul", {x, m.add("CastLike", {scalar_edge(2.5), x})}))},
         {"MatMul Transpose", MODEL(m.add("MatMul", {x, m.transpose(m.weights({5, 6}), {1, 0})}))},
         {"MatMul", MODEL(m.add("MatMul", {m.transpose(m.weights({4, 5}), {1, 0}), x}))},
         {"DequantizeLinear", MODEL(m.add("DequantizeLinear", {m.cast(m.weights({4}, 3), DType::Int8), f(2)}))}});
}

TEST(Simplify, LeavesWhatIsRandomLargeOrFaultyToTheRun) {
  const Sketch m;
  Graph& graph = *m.model.graph;
  for (int copy = 0; copy < 2; ++copy) graph.add_output(m.add("RandomUniformLike", {f(0)}));
  graph.add_output(m.add("Expand", {f(0), integers_edge({limits::kFoldedBytes / 4 + 1})}));
  graph.add_output(m.add("Div", {integers_edge({1}), integers_edge({0})}));
  passes::simplify(graph, kNewestOpset);
  EXPECT_EQ(graph.nodes().size(), 4);
}

TEST(Simplify, SharesRepeatedWork) {
  check(
      {{"Add Mul", MODEL(m.add("Add", {m.add("Mul", {x, f(2)}), m.add("Mul", {x, f(2)})}))},
       {"Add Mul Mul", MODEL(m.add("Add", {m.add("Mul", {x, f(2)}), m.add("Mul", {x, f(3)})}))},
       {"Add Softmax Softmax", MODEL(m.add("Add", {m.add("Softmax", {x}, axis(1)), m.add("Softmax", {x}, axis(2))}))}});
}

EdgePtr branches(Sketch& m, const EdgePtr& x, const EdgePtr& condition) {
  Node& node = m.add.node("If", {condition});
  for (const auto& [name, type] : {std::pair("then_branch", "Add"), {"else_branch", "Mul"}}) {
    Graph& branch = node.add_subgraph(name);
    const Builder add(branch.result());
    branch.add_output(add(type, {x, add("Neg", {m.weights({6})})}));
  }
  node.output()->fact = x->fact;
  return node.output();
}

TEST(Simplify, InlinesKnownBranchesAndFoldsInsideOthers) {
  check({{"Add", MODEL(branches(m, x, m.add("Equal", {m.size(x, 1), integers_edge({4})})))},
         {"Mul", MODEL(branches(m, x, m.add("Less", {m.size(x, 0), integers_edge({0})})))},
         {"Add If Mul", MODEL(branches(m, x, m.x({}, DType::Bool)))}});
}

EdgePtr conv(Sketch& m, const EdgePtr& x, Attributes attributes = {}) {
  return m.add("Conv", {x, m.weights({4, 4, 3})}, std::move(attributes));
}

EdgePtr normalized(Sketch& m, const EdgePtr& x, int64_t channels) {
  return m.add("BatchNormalization",
               {x, m.weights({channels}), m.weights({channels}), m.weights({channels}), m.weights({channels}, 1)},
               {{"epsilon", 0.25F}});
}

EdgePtr gemm(Sketch& m, const EdgePtr& x, const Ints& bias) {
  return m.add("Gemm", {m.reshape(x, {-1, 6}), m.weights({6, 6}), m.weights(bias)}, {{"alpha", 2.0F}, {"beta", -3.0F}});
}

EdgePtr plus_its_input(const Sketch& m, const EdgePtr& y) {
  return m.add("Add", {y, y->producer()->input(0)});
}

TEST(Simplify, FoldsScalesAndShiftsIntoWeights) {
  check({{"Conv", MODEL(normalized(m, conv(m, x), 4))},
         {"Conv", MODEL(m.add("Sub", {m.add("Mul", {m.weights({4, 1}), conv(m, x)}), m.weights({1, 4, 1})}))},
         {"ConvTranspose",
          MODEL(normalized(m, m.add("ConvTranspose", {x, m.weights({4, 3, 2})}, {{"group", int64_t{2}}}), 6))},
         {"Gemm Reshape", MODEL(m.add("Div", {normalized(m, gemm(m, x, {}), 6), m.weights({6}, 1)}))},
         {"Conv Mul", MODEL(m.add("Mul", {conv(m, x), m.weights({4})}))},
         {"Conv Mul", MODEL(m.add("Mul", {conv(m, x), m.weights({1, 1, 4, 1})}))},
         {"Conv Mul", MODEL(m.add("Mul", {conv(m, x), f(INFINITY)}))},
         {"Conv Sub", MODEL(m.add("Sub", {m.weights({4, 1}), conv(m, x)}))},
         {"Add BatchNormalization Conv", MODEL(plus_its_input(m, normalized(m, conv(m, x), 4)))},
         {"Gemm Mul", MODEL(m.add("Mul", {gemm(m, m.x({6, 6}), {6, 1}), m.weights({6})}))}});
}

EdgePtr padded(const Sketch& m, const EdgePtr& x, const Ints& pads, float value = 0, const char* mode = "constant") {
  return m.add("Pad", {x, integers_edge(pads), f(value)}, {{"mode", std::string(mode)}});
}

TEST(Simplify, FoldsZeroPaddingIntoConv) {
  check({{"Conv", MODEL(conv(m, padded(m, x, {0, 0, 4, 0, 0, 1}), {{"pads", Ints{1, 2}}}))},
         {"Conv", MODEL(conv(m, m.add("Pad", {x, integers_edge({1, 2}), nullptr, integers_edge({-1})})))},
         {"Conv Pad", MODEL(conv(m, padded(m, x, {0, 0, 1, 0, 0, 1}, 1)))},
         {"Conv Pad", MODEL(conv(m, padded(m, x, {0, 0, 1, 0, 0, 1}, 0, "reflect")))},
         {"Conv Pad", MODEL(conv(m, padded(m, x, {0, 0, -1, 0, 0, 1})))},
         {"Conv Pad", MODEL(conv(m, padded(m, x, {1, 0, 1, 0, 0, 1})))},
         {"Conv Pad", MODEL(conv(m, padded(m, x, {0, 0, 1, 0, 0, 1}), {{"auto_pad", std::string("SAME_UPPER")}}))},
         {"MaxPool Pad", MODEL(m.add("MaxPool", {padded(m, x, {0, 0, 1, 0, 0, 1})}, {{"kernel_shape", Ints{2}}}))}});
}

TEST(Simplify, WalksLongChainsWithoutRecursion) {
  Sketch m;
  EdgePtr y = m.x({2, 3});
  for (int count = 0; count < 10'000; ++count) y = m.transpose(m.add("Mul", {y, f(1)}), {1, 0});
  m.output("y", y);
  passes::recognize(*m.model.graph);
  passes::simplify(*m.model.graph, kNewestOpset);
  EXPECT_TRUE(m.model.graph->nodes().empty());
}

}  // namespace
}  // namespace ferrule::testing
