#include <gtest/gtest.h>

#include "onnx/reader.h"
#include "ops/families.h"
#include "passes/passes.h"
#include "support/test_model.h"

namespace ferrule::testing {
namespace {

// Multiplies by a factor that only its factory knows.
OperatorSpec scaling_by(float factor) {
  return {.name = "Scaled",
          .domain = "test",
          .expand =
              [factor](Node& node) {
                const EdgePtr scale = scalar_edge(factor * node.attributes.get<float>("more"));
                replace_edge(node.output(), Builder(node)("Mul", {node.input(0), scale}));
              },
          .attributes = {"more:float=5"}};
}

TEST(Registry, ACopyTakesOperatorsOfItsOwn) {
  const OperatorRegistry standard = standard_operators();
  OperatorRegistry extended = standard;
  extended.add({scaling_by(3)});
  EXPECT_EQ(extended.find("", "Mul", 13), standard.find("", "Mul", 13));
  EXPECT_THROW(extended.add({scaling_by(4)}), ArgumentError);

  TestModel test;
  test.model.graph->use_operators(extended);
  const EdgePtr x = test.input("x", DType::Float32, {2});
  test.output("y", test.add.node("Scaled", {x}, {}, 1, "test").output(), x->fact.type());
  EXPECT_THROW(onnx::read_model(test.bytes(), {standard}), UnsupportedError);
  const Model model = onnx::read_model(test.bytes(), {extended});
  passes::expand(*model.graph);
  EXPECT_EQ(*model.graph->outputs()[0]->producer()->input(1)->constant()->data<float>(), 15);
}

TEST(Registry, HasOnlyTheFamiliesThatItIsGiven) {
  OperatorRegistry small;
  small.add(transpose_operators());
  EXPECT_NE(small.find("", "Transpose", 13), nullptr);
  EXPECT_EQ(small.find("", "Conv", 13), nullptr);
}

TEST(Registry, DefaultsFollowTheOpsetAndAreNotSaved) {
  for (const int64_t opset : {12, 13}) {
    TestModel test(opset);
    const Attributes& attributes = test.add.node("Softmax", {test.input("x", DType::Float32, {2, 3})}).attributes;
    EXPECT_EQ(attributes.get<int64_t>("axis"), opset < 13 ? 1 : -1);
    EXPECT_TRUE(attributes.entries().empty());
  }
}

}  // namespace
}  // namespace ferrule::testing
