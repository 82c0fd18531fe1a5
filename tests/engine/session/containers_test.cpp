// Outputs that are sequences share memory with nothing else, although they are often not copied.
#include <gmock/gmock.h>

#include "ferrule/session.h"
#include "ops/table.h"
#include "support/test_model.h"

namespace ferrule::testing {
namespace {

using ::testing::ElementsAre;

TEST(Containers, EachMapOfAClassifierHasElementsOfItsOwn) {
  TestModel model;
  model.model.info.opsets = {{"ai.onnx", 21}, {"ai.onnx.ml", 1}};
  const EdgePtr x = model.input("x", DType::Float32, {-1, 2});
  model.output("y", model.add.node("ZipMap", {x}, {{"classlabels_strings", Strings{"b", "a"}}}, 1, kMlDomain).output());
  for (const size_t memory_limit : {0, 1 << 20}) {
    const Session session = Session::from_bytes(model.bytes(), {.memory_limit = memory_limit});
    const Value maps = session.run({{"x", Tensor::from<float>({2, 2}, {1, 2, 3, 4})}})[0];
    const Value copy = maps.clone();
    ASSERT_EQ(maps.items().size(), 2);
    Tensor keys = maps.items()[0].map_keys();
    Tensor values = maps.items()[0].map_values();
    *keys.data<std::string>() = "changed";
    *values.data<float>() = 9;
    EXPECT_THAT(maps.items()[0].map_values().values<float>().to_vector(), ElementsAre(9, 1));
    EXPECT_THAT(maps.items()[1].map_keys().values<std::string>().to_vector(), ElementsAre("a", "b"));
    EXPECT_THAT(maps.items()[1].map_values().values<float>().to_vector(), ElementsAre(4, 3));
    EXPECT_THAT(copy.items()[0].map_values().values<float>().to_vector(), ElementsAre(2, 1));
    EXPECT_EQ(maps.clone().items()[0].map_keys().values<std::string>()[0], "changed");
    EXPECT_TRUE(session.run({{"x", Tensor(DType::Float32, {0, 2})}})[0].items().empty());
  }
}

TEST(Containers, ASequenceSharesNeitherInputsNorConstantsNorItems) {
  TestModel model;
  const EdgePtr x = model.input("x", DType::Float32, {1});
  const EdgePtr negated = model.add("Neg", {x});
  const EdgePtr constant = Edge::constant(Tensor::from<float>({1}, {5}));
  model.output("fresh", model.add("SequenceConstruct", {negated}));
  model.output("mixed", model.add("SequenceConstruct", {x, constant, negated, negated}));
  const Session session = Session::from_bytes(model.bytes());
  const Tensor input = Tensor::from<float>({1}, {2});
  for (int run = 0; run < 3; ++run) {
    std::vector<float> found;
    const NamedValues outputs = session.run({{"x", input}});
    for (const NamedValue& output : outputs) {
      const List<Value> items = output.value.items();
      for (const Value& item : items) {
        Tensor tensor = item.tensor();
        found.push_back(std::exchange(*tensor.data<float>(), 0));
      }
    }
    EXPECT_THAT(found, ElementsAre(-2, 2, 5, -2, -2));
  }
}

}  // namespace
}  // namespace ferrule::testing
