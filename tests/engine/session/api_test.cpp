#include <gmock/gmock.h>

#include <sstream>

#include "ferrule/ferrule.h"
#include "support/test_model.h"

namespace ferrule::testing {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

// y = x + offset, where offset has a default of 10.
Session adder(const SessionOptions& options = {}) {
  TestModel model;
  const EdgePtr x = model.input("x", Type::tensor(DType::Float32, {{-1, "batch"}, {2, ""}}));
  model.output("y", model.add("Add", {x, model.optional_input("offset", Tensor::scalar(10.0F))}));
  return Session::from_bytes(model.bytes(), options);
}

Tensor pair() {
  return Tensor::from({1, 2}, {1.0F, 2.0F});
}

template <class T>
concept GivesPointers = requires { std::declval<T>().begin(); } || requires { std::declval<T>().raw_data(); } ||
                        requires { std::declval<T>().template data<float>(); };
static_assert(GivesPointers<Tensor&> && GivesPointers<Shape&> && GivesPointers<List<int>&>);
static_assert(!GivesPointers<Tensor> && !GivesPointers<Shape> && !GivesPointers<List<int>> &&
              !GivesPointers<NamedValues>);

// AddressSanitizer would see any of these read freed memory.
TEST(Api, ChainsOfTemporariesDoNotDangle) {
  std::string seen;
  for (const Dimension& dimension : adder().inputs()[0].type.shape())
    seen += dimension.name + std::to_string(dimension.size);
  for (const char letter : adder().info().outputs[0].name) seen += letter;
  for (const int64_t size : adder().run({{"x", pair()}})["y"].shape()) seen += std::to_string(size);
  EXPECT_EQ(seen, "batch-12y12");
  const auto& values = adder().run({{"x", pair()}})[0].tensor().values<float>();
  EXPECT_THAT(values, ElementsAre(11, 12));
}

TEST(Api, WhatWasMovedFromStaysUsable) {
  Session session = adder();
  Tensor x = pair();
  // NOLINTBEGIN(bugprone-use-after-move, performance-move-const-arg)
  const auto taken = std::pair{std::move(session), std::move(x)};
  EXPECT_THAT(session.run({{"x", x}})[0].values<float>(), ElementsAre(11, 12));
  // NOLINTEND(bugprone-use-after-move, performance-move-const-arg)
}

TEST(Api, PrintsAnInput) {
  std::ostringstream text;
  text << adder().inputs()[0];
  EXPECT_EQ(text.str(), "x: float32[batch, 2]");
}

TEST(Api, WrongInputsAreNamedWithWhatWasExpectedAndFound) {
  const Session session = adder();
  const auto fails = [&](const NamedValues& inputs, const char* first, const char* second) {
    EXPECT_THAT([&] { session.run(inputs); }, ThrowsMessage<ArgumentError>(AllOf(HasSubstr(first), HasSubstr(second))));
  };
  fails({{"x", Tensor(DType::Float32, {2})}}, "rank for input: x", "expected float32[batch, 2], found float32[2]");
  fails({{"x", Tensor(DType::Float32, {1, 3})}}, "dimensions for input: x", "index: 1 Got: 3 Expected: 2");
  fails({{"x", Tensor(DType::Int64, {1, 2})}}, "type for input: x", "expected float32[batch, 2], found int64[1, 2]");
  fails({{"x", Value::sequence({pair()})}}, "type for input: x", "found sequence of 1");
  fails({{"q\n", pair()}}, "input name: q\\n", "expected one of 'x', 'offset'");
  fails({{"x", pair()}, {"x", pair()}}, "'x'", "given twice");
  fails({}, "Missing Input: x", "expected float32[batch, 2]");
  EXPECT_THAT(session.run({{"x", pair()}})[0].values<float>(), ElementsAre(11, 12));
}

TEST(Api, ADefaultCanBeOverriddenAndAScalarGivenAsAList) {
  const Session session = adder();
  EXPECT_THAT(session.run({{"offset", Tensor::from({1}, {1.0F})}, {"x", pair()}})[0].values<float>(),
              ElementsAre(2, 3));
  EXPECT_THAT(session.run({{"x", pair()}})[0].values<float>(), ElementsAre(11, 12));
}

TEST(Api, GivenOutputsAreWrittenInPlaceOrNotAtAll) {
  const Session session = adder();
  const std::vector<NamedValue> inputs{{"x", pair()}};
  const Tensor target(DType::Float32, {1, 2});
  std::vector<NamedValue> outputs{{"y", target}, {"y", Tensor(DType::Float32, {3})}};
  EXPECT_THAT([&] { session.run(inputs, outputs); },
              ThrowsMessage<RunError>(HasSubstr("expected float32[1, 2], found float32[3]")));
  EXPECT_THAT(target.values<float>(), ElementsAre(0, 0));
  outputs[1].value = {};
  session.run(inputs, outputs);
  EXPECT_THAT(target.values<float>(), ElementsAre(11, 12));
  EXPECT_THAT(outputs[1].value.values<float>(), ElementsAre(11, 12));
}

TEST(Api, TheMemoryLimitFailsOneRunOnly) {
  const Session session = adder({.memory_limit = 1 << 20});
  EXPECT_THROW(session.run({{"x", Tensor(DType::Float32, {1 << 20, 2})}}), LimitError);
  for (int round = 0; round < 20; ++round) {
    EXPECT_EQ(session.run({{"x", Tensor(DType::Float32, {1 << 15, 2})}})[0].values<float>()[0], 10);
  }
}

TEST(Api, TensorsRefuseWhatDoesNotFit) {
  EXPECT_THROW(Shape({2, -1}), ArgumentError);
  EXPECT_THROW(Shape({0, int64_t{1} << 40, int64_t{1} << 40}), LimitError);
  EXPECT_THROW(Shape(Ints(17, 1)), LimitError);
  EXPECT_THROW(Tensor(DType::Float64, {int64_t{1} << 47}), LimitError);
  EXPECT_THROW(Tensor(static_cast<DType>(99), {1}), ArgumentError);
  EXPECT_THROW(Tensor::from({3}, {1, 2}), ArgumentError);
  EXPECT_THROW(Tensor(DType::Int32, {2}, std::make_shared<int>(), sizeof(int)), ArgumentError);
  EXPECT_THROW(pair().values<double>(), ArgumentError);
  EXPECT_THROW(pair().values<float>()[2], ArgumentError);
  EXPECT_THROW(Value().tensor(), ArgumentError);
}

}  // namespace
}  // namespace ferrule::testing
