// What a Frame keeps from one run must never show in the next.
#include <gmock/gmock.h>

#include "ferrule/session.h"
#include "support/test_model.h"

namespace ferrule::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

Tensor list(const Floats& values) {
  return Tensor::from({std::ssize(values)}, values);
}

class Frames : public ::testing::TestWithParam<bool> {
 protected:
  Session load() const { return Session::from_bytes(model.bytes(), {.threads = 1, .optimize = GetParam()}); }

  EdgePtr add_if(const EdgePtr& condition, FunctionRef<EdgePtr(const Builder&)> then_branch,
                 FunctionRef<EdgePtr(const Builder&)> else_branch) const {
    Node& node = add.node("If", {condition});
    for (const auto& [name, build] : {std::pair{"then_branch", then_branch}, {"else_branch", else_branch}}) {
      Graph& branch = node.add_subgraph(name);
      branch.add_output(build(Builder(branch.result())));
    }
    return node.output();
  }

  TestModel model;
  const Builder& add = model.add;
  const EdgePtr x = model.input("x", DType::Float32, {-1});
  const Type floats = Type::tensor(DType::Float32);
};
INSTANTIATE_TEST_SUITE_P(OptimizedOrNot, Frames, ::testing::Bool());

TEST_P(Frames, TheContentsOfAShapeInputAreInTheKey) {
  const EdgePtr end = add("Add", {model.input("n", DType::Int64, {1}), integers_edge({1})});
  model.output("y", add("Neg", {add("Slice", {x, integers_edge({0}), end})}));
  const Session session = load();
  for (const int64_t n : {0, 2, 2, 1}) {
    const NamedValues outputs = session.run({{"x", list({1, 2, 3, 4})}, {"n", Tensor::from({1}, {n})}});
    EXPECT_EQ(outputs[0].shape(), Shape{n + 1});
    EXPECT_EQ(outputs[0].values<float>()[n], -(n + 1));
  }
}

TEST_P(Frames, ValuesLiveAcrossShapesThatComeFromData) {
  const EdgePtr doubled = add("Add", {x, x});
  const EdgePtr view = add("Unsqueeze", {doubled, integers_edge({0})});
  const EdgePtr found = add("Gather", {view, add("NonZero", {add("Relu", {x})})}, {{"axis", int64_t{1}}});
  model.output("y", add("Concat", {add("Reshape", {found, integers_edge({-1})}), doubled}, {{"axis", int64_t{0}}}));
  const Session session = load();
  EXPECT_THAT(session.run({{"x", list({1, -2, 3})}})[0].values<float>(), ElementsAre(2, 6, 2, -4, 6));
  EXPECT_THAT(session.run({{"x", list({-1, -2, 5})}})[0].values<float>(), ElementsAre(10, -2, -4, 10));
  EXPECT_THAT(session.run({{"x", list({-1})}})[0].values<float>(), ElementsAre(-2));
}

TEST_P(Frames, ABranchOnDataMayChangeWithEveryRun) {
  const EdgePtr is_positive = add("Greater", {add("ReduceSum", {x}), scalar_edge(0.0F)});
  const EdgePtr chosen = add_if(
      is_positive, [&](const Builder& in) { return in("Neg", {x}); },
      [](const Builder& in) { return in("Identity", {Edge::constant(list({7, 8}))}); });
  model.output("y", add("Add", {chosen, chosen}), floats);
  const Session session = load();
  for (int round = 0; round < 3; ++round) {
    EXPECT_THAT(session.run({{"x", list({1, 2})}})[0].values<float>(), ElementsAre(-2, -4));
    EXPECT_THAT(session.run({{"x", list({3, 4})}})[0].values<float>(), ElementsAre(-6, -8));
    EXPECT_THAT(session.run({{"x", list({-1, 0})}})[0].values<float>(), ElementsAre(14, 16));
  }
}

TEST_P(Frames, AFaultFailsOnlyTheRunsThatTakeItsBranch) {
  const auto faulty = [](const Builder& in) {
    return in("Reshape", {Edge::constant(list({1, 2, 3})), integers_edge({2})});
  };
  model.output("y",
               add_if(model.input("c", DType::Bool, {}), faulty, [&](const Builder& in) { return in("Abs", {x}); }),
               floats);
  const Session session = load();
  const auto run = [&](bool c) {
    return session.run({{"x", list({-1})}, {"c", Tensor::scalar(c)}})[0].values<float>();
  };
  EXPECT_THAT(run(false), ElementsAre(1));
  EXPECT_THAT([&] { run(true); }, ThrowsMessage<RunError>(HasSubstr("Reshape node")));
  EXPECT_THAT(run(false), ElementsAre(1));
}

TEST_P(Frames, AValueWithALaterReaderIsNotOverwritten) {
  const EdgePtr kept = add("Abs", {x});
  const EdgePtr view = add("Reshape", {kept, integers_edge({2, 2})});
  const EdgePtr total = add("ReduceSum", {add("Neg", {kept}), integers_edge({0})});
  model.output("y", add("MatMul", {add("Add", {view, total}), view}));
  EXPECT_THAT(load().run({{"x", list({1, -2, 3, -4})}})[0].values<float>(), ElementsAre(-33, -50, -25, -38));
}

TEST_P(Frames, OutputsShareMemoryWithNothing) {
  const EdgePtr negated = add("Neg", {x});
  model.output("input", add("Identity", {x}));
  model.output("first", negated);
  model.output("second", add("Identity", {negated}));
  model.output("constant", Edge::constant(list({5})));
  const Session session = load();
  const Tensor input = list({1});
  for (int round = 0; round < 2; ++round) {
    Floats seen;
    for (const NamedValue& output : session.run({{"x", input}})) {
      Tensor tensor = output.value.tensor();
      seen.push_back(std::exchange(*tensor.data<float>(), 99.0F));
    }
    EXPECT_THAT(seen, ElementsAre(1, -1, -1, 5));
  }
}

class Loops : public Frames {
 protected:
  // Adds the captured `x` to a carried value in each turn, and collects the turn numbers.
  Session load_loop() {
    Node& loop = add.node("Loop", {model.input("turns", DType::Int64, {}), scalar_edge(true), x}, {}, 3);
    Graph& body = loop.add_subgraph("body");
    const Builder in(body.result());
    const EdgePtr turn = body.add_input("turn", Fact::of_tensor(DType::Int64, {}));
    body.add_output(in("Identity", {body.add_input("go", Fact::of_tensor(DType::Bool, {}))}));
    body.add_output(in("Add", {body.add_input("sum", {.dtype = DType::Float32}), x}));
    body.add_output(in("Identity", {turn}));
    body.add_output(in("Neg", {x}));
    model.output("negated", loop.output(2), floats);
    model.output("sum", loop.output(0), floats);
    model.output("seen", loop.output(1), Type::tensor(DType::Int64));
    return load();
  }
};
INSTANTIATE_TEST_SUITE_P(OptimizedOrNot, Loops, ::testing::Bool());

TEST_P(Loops, CarryCaptureAndScan) {
  const Session session = load_loop();
  for (const int64_t turns : {3, 0, 5}) {
    const NamedValues outputs = session.run({{"x", list({1, 2})}, {"turns", Tensor::scalar(turns)}});
    EXPECT_THAT(outputs["sum"].values<float>(), ElementsAre(turns + 1, 2 * (turns + 1)));
    EXPECT_EQ(outputs["negated"].shape(), Shape({turns, 2}));
    ASSERT_EQ(outputs["seen"].shape(), Shape{turns});
    for (int64_t turn = 0; turn < turns; ++turn) EXPECT_EQ(outputs["seen"].values<int64_t>()[turn], turn);
  }
}

TEST_P(Loops, AnEndlessOneCanBeStopped) {
  const Session session = load_loop();
  std::stop_source source;
  int steps = 0;
  const auto stop_soon = [&](const StepTiming&) {
    if (++steps == 100) source.request_stop();
  };
  const auto run_for_ever = [&] {
    session.run({{"x", list({1})}, {"turns", Tensor::scalar(INT64_MAX)}}, {source.get_token(), stop_soon});
  };
  EXPECT_THAT(run_for_ever, ThrowsMessage<RunError>(HasSubstr("stopped")));
  EXPECT_THAT(session.run({{"x", list({1})}, {"turns", Tensor::scalar<int64_t>(1)}})["sum"].values<float>(),
              ElementsAre(2));
}

}  // namespace
}  // namespace ferrule::testing
