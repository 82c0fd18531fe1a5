// Sequences, maps and text count against the memory limit, for as long as they live.
#include <gtest/gtest.h>

#include "ferrule/session.h"
#include "support/test_model.h"

namespace ferrule::testing {
namespace {

constexpr size_t kLimit = size_t{4} << 20;

Session load(const TestModel& model) {
  return Session::from_bytes(model.bytes(), {.threads = 2, .memory_limit = kLimit});
}

Tensor long_text() {
  return Tensor::from({1}, {std::string(10'000, 'a')});
}

// `run` takes a count. Many small runs together pass the limit, unless each is refunded.
void expect_limited(int64_t small, int64_t large, FunctionRef<void(int64_t)> run) {
  EXPECT_THROW(run(large), LimitError);
  for (int round = 0; round < 12; ++round) EXPECT_NO_THROW(run(small));
}

TEST(MemoryLimit, CountsTheItemsOfASequence) {
  TestModel model;
  const EdgePtr x = model.input("x", DType::Float32, {0, -1});
  model.output("y", model.add("SequenceLength", {model.add("SplitToSequence", {x}, {{"axis", int64_t{1}}})}));
  const Session session = load(model);
  const auto run = [&](int64_t count) { session.run({{"x", Tensor(DType::Float32, {0, count})}}); };
  expect_limited(2'000, 1 << 22, run);
  EXPECT_THROW(run(15'000), LimitError);
}

TEST(MemoryLimit, CountsMaps) {
  TestModel model;
  model.model.info.opsets = {{"ai.onnx", 21}, {"ai.onnx.ml", 1}};
  const EdgePtr x = model.input("x", DType::Float32, {-1, 1});
  model.output("y", model.add.node("ZipMap", {x}, {{"classlabels_int64s", Ints{1}}}, 1, kMlDomain).output());
  const Session session = load(model);
  expect_limited(1'000, 8'000, [&](int64_t count) { session.run({{"x", Tensor(DType::Float32, {count, 1})}}); });
}

TEST(MemoryLimit, CountsTextThatAnOperatorMultiplies) {
  using Make = EdgePtr (*)(const Builder&, const EdgePtr& text, const EdgePtr& zeros);
  const std::pair<const char*, Make> operators[] = {
      {"Expand", [](auto& add, auto& text, auto& zeros) { return add("Expand", {text, add("Shape", {zeros})}); }},
      {"Tile", [](auto& add, auto& text, auto& zeros) { return add("Tile", {text, add("Shape", {zeros})}); }},
      {"Gather", [](auto& add, auto& text, auto& zeros) { return add("Gather", {text, zeros}); }},
      {"GatherElements", [](auto& add, auto& text, auto& zeros) { return add("GatherElements", {text, zeros}); }},
      {"Where",
       [](auto& add, auto& text, auto& zeros) { return add("Where", {add("Equal", {zeros, zeros}), text, text}); }},
      {"StringConcat",
       [](auto& add, auto& text, auto& zeros) {
         return add("StringConcat", {text, add("Cast", {zeros}, {{"to", static_cast<int64_t>(DType::String)}})});
       }},
  };
  for (const auto& [name, make] : operators) {
    SCOPED_TRACE(name);
    TestModel model;
    const EdgePtr text = model.input("text", DType::String, {1});
    model.output("y", make(model.add, text, model.input("zeros", DType::Int64, {-1})));
    const Session session = load(model);
    expect_limited(100, 1'000, [&](int64_t count) {
      session.run({{"text", long_text()}, {"zeros", Tensor(DType::Int64, {count})}});
    });
  }
}

TEST(MemoryLimit, CountsTheTextOfOutputsWhileTheyLive) {
  TestModel model;
  const EdgePtr text = model.input("text", DType::String, {1});
  model.output("y", model.add("Concat", std::vector(150, text), {{"axis", int64_t{0}}}));
  const Session session = load(model);
  std::vector<NamedValues> kept;
  const auto run = [&] { kept.push_back(session.run({{"text", long_text()}})); };
  run();
  EXPECT_THROW((run(), run()), LimitError);
  kept.clear();
  EXPECT_NO_THROW(run());
}

TEST(MemoryLimit, StopsFoldingFromMultiplyingText) {
  TestModel model;
  model.output("y", model.add("Expand", {Edge::constant(long_text()), integers_edge({20'000})}));
  EXPECT_THROW(load(model).run({}), LimitError);
}

}  // namespace
}  // namespace ferrule::testing
