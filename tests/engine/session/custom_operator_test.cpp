#include <gmock/gmock.h>

#include "ferrule/ferrule.h"
#include "support/test_model.h"

namespace ferrule {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

// y = Scale<factor = 2>(x). A negative first element makes the kernel throw, and 0 makes it forget its output.
Session load(DType dtype) {
  testing::TestModel model;
  Graph& graph = *model.model.graph;
  const NodeHeader header{"Scale", {{"factor", 2.0F}}, "com.example", 1};
  model.output("y", graph.insert(graph.result(), header, {model.input("x", dtype, {-1})}).output(),
               Type::tensor(DType::Float32));
  const auto scale = [](const NodeAttributes& node, KernelInput<float> x, KernelOutput<float> y) {
    if (x.values[0] < 0) throw std::invalid_argument("negative");
    if (x.values[0] == 0) return;
    const float factor = node.get<float>("factor") + node.get("absent", 1.0F);
    std::ranges::transform(x.values, y.allocate(x.shape).begin(), [&](float value) { return factor * value; });
  };
  return Session::from_bytes(model.bytes(), {.operators = {{"com.example", "Scale", scale}}});
}

TEST(CustomOperator, RunsAndSurvivesItsMistakes) {
  const Session session = load(DType::Float32);
  const auto run = [&](float first) {
    const Tensor y = session.run({{"x", Tensor::from<float>({2}, {first, 5})}})["y"].tensor();
    return std::vector(y.data<float>(), y.data<float>() + y.size());
  };
  EXPECT_THAT([&] { run(-1); }, ThrowsMessage<Error>(HasSubstr("negative")));
  EXPECT_THAT([&] { run(0); }, ThrowsMessage<Error>(HasSubstr("no output 0")));
  EXPECT_THAT(run(1), ElementsAre(3, 15));
}

TEST(CustomOperator, TheModelMustHaveItsTypes) {
  EXPECT_THAT([] { load(DType::Int32); }, ThrowsMessage<Error>(HasSubstr("int32")));
}

}  // namespace
}  // namespace ferrule
