// What the Python tests in tests/format cannot reach.
#include <gtest/gtest.h>

#include "base/limits.h"
#include "onnx/reader.h"
#include "onnx/writer.h"
#include "session/loading.h"
#include "support/temporary_folder.h"
#include "support/test_model.h"

namespace ferrule {
namespace {

class ModelFile : public ::testing::Test {
 protected:
  ModelFile() {
    x = test.input("x", Type::tensor(DType::Float32, {{-1, "batch"}, {1000, ""}}));
    weights.data<float>()[999] = 7;
    test.output("y", test.add("Add", {x, Edge::constant(weights, "w")}));
  }

  static Tensor weights_of(const Model& model) { return *model.graph->nodes().front().input(1)->constant(); }

  const testing::TemporaryFolder folder;
  const std::filesystem::path path = folder / "model.onnx";
  testing::TestModel test{21};
  Tensor weights{DType::Float32, {1000}};
  EdgePtr x;
};

TEST_F(ModelFile, MetadataSurvives) {
  ModelInfo& info = test.model.info;
  info.producer_name = "producer";
  info.producer_version = "1.2";
  info.domain = "org.example";
  info.description = "model text";
  info.graph_name = "graph";
  info.graph_description = "graph text";
  info.has_model_version = true;
  info.metadata = {{"labels", "cat, dog"}, {"", ""}};
  const ModelInfo read = onnx::read_model(test.bytes(), read_options()).info;
  for (const auto text : {&ModelInfo::producer_name, &ModelInfo::producer_version, &ModelInfo::domain,
                          &ModelInfo::description, &ModelInfo::graph_name, &ModelInfo::graph_description}) {
    EXPECT_EQ(read.*text, info.*text);
  }
  EXPECT_TRUE(read.has_model_version);
  EXPECT_EQ(read.metadata.size(), 2U);
  EXPECT_EQ(read.metadata[0].value, "cat, dog");
  EXPECT_EQ(read.opsets[0].domain, "ai.onnx");
  EXPECT_EQ(to_string(read.inputs[0].type), "float32[batch, 1000]");
}

TEST_F(ModelFile, LargeConstantsGoToASecondFile) {
  onnx::write_model(test.model, path, 100);
  EXPECT_LT(std::filesystem::file_size(path), 400U);
  EXPECT_TRUE(identical(weights_of(onnx::read_model(path, read_options())), weights));

  // Neither describing the model nor replacing the weights reads them.
  ASSERT_TRUE(std::filesystem::remove(folder / "model.onnx.data"));
  EXPECT_THROW(onnx::read_model(path, read_options()), FileError);
  EXPECT_TRUE(inspect(path).unsupported.empty());
  const Tensor zeros(DType::Float32, {1000});
  EXPECT_TRUE(identical(
      weights_of(onnx::read_model(path, {.operators = default_operators(), .initializers = {{"w", zeros}}})), zeros));
  EXPECT_THROW(onnx::read_model(path, {.operators = default_operators(), .initializers = {{"w", Tensor()}}}),
               ArgumentError);
}

TEST_F(ModelFile, InspectDescribesWhatCannotRun) {
  Graph& graph = *test.model.graph;
  Graph& inner = graph.insert(graph.result(), {"Magic", {}, "acme", 1}, {x}).add_subgraph("body");
  inner.add_output(inner.insert(inner.result(), {"Magic", {}, "acme", 1}, {x}).output());
  test.model.info.ir_version = 99;
  onnx::write_model(test.model, path);
  const ModelInfo info = inspect(path);
  EXPECT_EQ(info.unsupported.size(), 2U);
  ASSERT_EQ(info.operators.size(), 2U);
  EXPECT_TRUE(info.operators[0].supported);
  EXPECT_FALSE(info.operators[1].supported);
  EXPECT_EQ(info.operators[1].count, 2);
}

TEST_F(ModelFile, OptionsFixDimensions) {
  const Model model =
      onnx::read_model(test.bytes(), {.operators = default_operators(), .dimension_sizes = {{"batch", 4}}});
  EXPECT_EQ(to_string(model.graph->inputs()[0]->fact), "float32[4, 1000]");
  EXPECT_EQ(to_string(model.info.inputs[0].type), "float32[4, 1000]");
  EXPECT_THROW(onnx::read_model(test.bytes(), {.operators = default_operators(), .dimension_sizes = {{"batch", -4}}}),
               ArgumentError);
}

TEST_F(ModelFile, LoadingCanBeCancelled) {
  std::stop_source source;
  source.request_stop();
  EXPECT_THROW(onnx::read_model(test.bytes(), {.operators = default_operators(), .stop = source.get_token()}),
               RunError);
}

TEST_F(ModelFile, GraphsNestUpToTheLimit) {
  const EdgePtr condition = scalar_edge(true);
  Graph* graph = test.model.graph.get();
  const auto nest = [&](int levels) {
    for (; levels > 0; --levels) {
      Node& node = Builder(graph->result(), 21).node("If", {condition});
      if (graph->owner() != nullptr) graph->result().set_input(0, node.output());
      node.add_subgraph("else_branch").add_output(x);
      graph = &node.add_subgraph("then_branch");
      graph->add_output(x);
    }
  };
  nest(limits::kGraphDepth);
  EXPECT_NO_THROW(onnx::read_model(test.bytes(), read_options()));
  nest(1);
  EXPECT_THROW(onnx::read_model(test.bytes(), read_options()), LimitError);
}

TEST_F(ModelFile, ANodeOfAnotherOpsetIsNotWritten) {
  Builder(test.model.graph->result(), 11)("Softmax", {x});
  EXPECT_THROW(onnx::write_model(test.model, path), UnsupportedError);
  EXPECT_TRUE(std::filesystem::is_empty(folder.path()));
}

}  // namespace
}  // namespace ferrule
