// Inputs that are declared with an empty shape, or have a default.
#include <gmock/gmock.h>

#include "ferrule/session.h"
#include "support/test_model.h"

namespace ferrule::testing {
namespace {

using ::testing::ElementsAre;

class Inputs : public ::testing::TestWithParam<bool> {
 protected:
  Session load() const { return Session::from_bytes(model.bytes(), {.threads = 1, .optimize = GetParam()}); }

  TestModel model;
  const Builder& add = model.add;
};
INSTANTIATE_TEST_SUITE_P(OptimizedOrNot, Inputs, ::testing::Bool());

TEST_P(Inputs, AnEmptyDeclaredShapeTakesAnyShapeAndKeepsIt) {
  const EdgePtr x = model.input("x", DType::Float32, {});
  model.output("y", add("Add", {x, scalar_edge(1.0F)}));
  model.output("shape", add("Shape", {x}));
  const Session session = load();
  // More forms than a session compiles variants for.
  for (size_t rank = 0; rank < 8; ++rank) {
    for (const int64_t size : {1, 2, 0, 1}) {
      const Shape shape(Ints(rank, size));
      const NamedValues outputs = session.run({{"x", Tensor(DType::Float32, shape)}});
      EXPECT_EQ(outputs["y"].shape(), shape);
      EXPECT_EQ(outputs["y"].values<float>().to_vector(), Floats(shape.element_count(), 1));
      EXPECT_EQ(outputs["shape"].values<int64_t>().to_vector(), shape.to_vector());
    }
  }
}

TEST_P(Inputs, AModelThatNeedsATrueScalarTakesOneElementAsOne) {
  const EdgePtr n = add("Unsqueeze", {model.input("n", DType::Int64, {}), integers_edge({0})});
  model.output("y", add("Concat", {n, integers_edge({7})}, {{"axis", int64_t{0}}}));
  const Session session = load();
  EXPECT_THROW(session.run({{"n", Tensor(DType::Int64, {2})}}), ArgumentError);
  EXPECT_THAT(session.run({{"n", Tensor::from({1}, {int64_t{3}})}})[0].values<int64_t>(), ElementsAre(3, 7));
}

TEST_P(Inputs, AScalarThatChoosesABranchMayBeAList) {
  Node& node = add.node("If", {add("Equal", {model.input("rate", DType::Int64, {}), scalar_edge(int64_t{16})})});
  for (const auto& [name, value] : {std::pair{"then_branch", 1.0F}, {"else_branch", 2.0F}}) {
    Graph& branch = node.add_subgraph(name);
    branch.add_output(Builder(branch.result())("Identity", {scalar_edge(value)}));
  }
  model.output("y", node.output(), Type::tensor(DType::Float32));
  const Session session = load();
  for (const Shape& shape : {Shape(), Shape{1}, Shape{1, 1}}) {
    EXPECT_THAT(session.run({{"rate", Tensor::from(shape, {int64_t{16}})}})[0].values<float>(), ElementsAre(1));
    EXPECT_THAT(session.run({{"rate", Tensor::from(shape, {int64_t{8}})}})[0].values<float>(), ElementsAre(2));
  }
  EXPECT_THROW(session.run({{"rate", Tensor(DType::Int64, {2})}}), RunError);
}

TEST_P(Inputs, NothingStandsForADefault) {
  const EdgePtr x = model.input("x", DType::Float32, {1});
  model.output("y", add("Add", {x, model.optional_input("offset", Tensor::scalar(10.0F))}));
  const Session session = load();
  const Tensor one = Tensor::from({1}, {1.0F});
  EXPECT_THAT(session.run({{"x", one}, {"offset", Value()}})[0].values<float>(), ElementsAre(11));
  EXPECT_THAT(session.run({{"x", one}, {"offset", Tensor::from({2}, {1.0F, 2.0F})}})[0].values<float>(),
              ElementsAre(2, 3));
  EXPECT_THROW(session.run({{"x", Value()}}), ArgumentError);
}

}  // namespace
}  // namespace ferrule::testing
