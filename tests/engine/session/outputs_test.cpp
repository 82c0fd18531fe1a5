// Which outputs a run computes, and where it writes them.
#include <gmock/gmock.h>

#include "ferrule/session.h"
#include "support/test_model.h"

namespace ferrule::testing {
namespace {

using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::Not;

Tensor list(const Floats& values) {
  return Tensor::from({std::ssize(values)}, values);
}

Floats floats(const Value& value) {
  return value.values<float>().to_vector();
}

class Outputs : public ::testing::TestWithParam<bool> {
 protected:
  Session load(size_t memory_limit = 0) const {
    return Session::from_bytes(model.bytes(), {.threads = 1, .optimize = GetParam(), .memory_limit = memory_limit});
  }

  // A last step that fails unless the input "at" is in range.
  void add_fallible_output(const EdgePtr& from) {
    model.output("picked", add("Gather", {from, model.input("at", DType::Int64, {1})}));
  }
  static NamedValue at(int64_t index) { return {"at", Tensor::from({1}, {index})}; }

  EdgePtr scatter(const EdgePtr& data, const EdgePtr& update) const {
    return add("ScatterElements", {data, integers_edge({0}), update});
  }

  static Strings operators_run(const Session& session, std::vector<NamedValue> inputs,
                               std::vector<NamedValue>& outputs) {
    Strings operators;
    session.run(inputs, outputs, {.on_step = [&](const StepTiming& step) { operators.push_back(step.op); }});
    return operators;
  }

  TestModel model;
  const Builder& add = model.add;
  const EdgePtr x = model.input("x", DType::Float32, {-1});
};
INSTANTIATE_TEST_SUITE_P(OptimizedOrNot, Outputs, ::testing::Bool());

TEST_P(Outputs, OnlyThoseThatAreAskedForAreComputed) {
  const EdgePtr early = add("Neg", {x});
  model.output("early", early);
  model.output("late", add("CumSum", {early, scalar_edge(int64_t{0})}));
  add_fallible_output(x);
  const Session session = load();
  for (int round = 0; round < 2; ++round) {
    std::vector<NamedValue> outputs{{"early", {}}};
    EXPECT_THAT(operators_run(session, {{"x", list({1, 2})}, at(9)}, outputs), Not(Contains("CumSum")));
    EXPECT_THAT(floats(outputs[0].value), ElementsAre(-1, -2));
    outputs = {{"late", {}}};
    EXPECT_THAT(operators_run(session, {{"x", list({1, 2})}, at(9)}, outputs), Contains("CumSum"));
    EXPECT_THAT(floats(outputs[0].value), ElementsAre(-1, -3));
    EXPECT_THROW(session.run({{"x", list({1, 2})}, at(9)}), RunError);
  }
}

TEST_P(Outputs, AnIfIsDecidedOnlyForOutputsThatNeedIt) {
  Node& node = add.node("If", {add("Greater", {add("ReduceSum", {x}), scalar_edge(0.0F)})}, {}, 2);
  for (const auto& [name, type] : {std::pair{"then_branch", "Neg"}, {"else_branch", "Abs"}}) {
    Graph& branch = node.add_subgraph(name);
    const Builder in(branch.result());
    branch.add_output(in(type, {x}));
    branch.add_output(in("CumSum", {in(type, {x}), scalar_edge(int64_t{0})}));
  }
  model.output("first", node.output(0), Type::tensor(DType::Float32));
  model.output("second", node.output(1), Type::tensor(DType::Float32));
  model.output("apart", add("Relu", {x}));
  const Session session = load();
  std::vector<NamedValue> outputs{{"apart", {}}};
  EXPECT_THAT(operators_run(session, {{"x", list({1, 2})}}, outputs), Not(Contains("ReduceSum")));
  for (const float sign : {1.0F, -1.0F}) {
    outputs = {{"first", {}}};
    EXPECT_THAT(operators_run(session, {{"x", list({sign, sign})}}, outputs), Not(Contains("CumSum")));
    EXPECT_THAT(floats(outputs[0].value), ElementsAre(-sign, -sign));
  }
}

TEST_P(Outputs, AreWrittenInPlaceOnlyOnRequest) {
  constexpr int64_t kCount = 1 << 20;
  model.output("y", add("Reshape", {add("Neg", {x}), integers_edge({2, -1})}));
  // There is no room for a buffer of the output's size.
  const Session session = load(1 << 20);
  const NamedValue inputs[] = {{"x", list(Floats(kCount, 3))}};
  NamedValue outputs[] = {{"y", Tensor(DType::Float32, {2, kCount / 2})}};
  EXPECT_THROW(session.run(inputs, outputs), LimitError);
  session.run(inputs, outputs, {.write_in_place = true});
  EXPECT_EQ(floats(outputs[0].value), Floats(kCount, -3));
  outputs[0].value = Tensor(DType::Float32, {kCount / 2, 2});
  EXPECT_THROW(session.run(inputs, outputs, {.write_in_place = true}), RunError);
}

TEST_P(Outputs, AFailedRunLeavesThemUnchangedEvenWhereTheyAreInputs) {
  const EdgePtr y = add("Neg", {x});
  model.output("y", y);
  add_fallible_output(y);
  const Session session = load();
  const Tensor input = list({1, 2});
  for (const Tensor& target : {list({1, 2}), input}) {
    const NamedValue inputs[] = {{"x", input}, at(9)};
    NamedValue outputs[] = {{"y", target}, {"picked", {}}};
    EXPECT_THROW(session.run(inputs, outputs), RunError);
    EXPECT_THAT(floats(target), ElementsAre(1, 2));
  }
}

TEST_P(Outputs, ACacheThatIsBoundToItsInputIsUpdatedWithoutACopy) {
  constexpr int64_t kRows = 1 << 18;
  const EdgePtr row = add("Reshape", {x, integers_edge({1, 1, 2})});
  const EdgePtr position = model.input("position", DType::Int64, {1});
  const auto past = [&](const std::string& name) { return model.input(name, DType::Float32, {1, kRows, 2}); };
  const EdgePtr pair = add("Concat", {integers_edge({0}), position}, {{"axis", int64_t{0}}});
  const EdgePtr spread = add("Expand", {position, integers_edge({1, 1, 2})});
  model.output("a1", add("TensorScatter", {past("a0"), row, position}));
  model.output("b1", add("ScatterND", {past("b0"), add("Reshape", {pair, integers_edge({1, 1, 2})}), row}));
  model.output("c1", add("ScatterElements", {past("c0"), spread, row}, {{"axis", int64_t{1}}}));
  // There is no room for a copy of a cache.
  const Session session = load(1 << 20);
  std::vector<NamedValue> inputs{{"x", {}}, {"position", {}}};
  std::vector<NamedValue> outputs;
  for (const std::string name : {"a", "b", "c"}) {
    inputs.push_back({name + "0", Tensor(DType::Float32, {1, kRows, 2})});
    outputs.push_back({name + "1", inputs.back().value});
  }
  for (const int64_t step : {0, 1, 2}) {
    inputs[0].value = list({static_cast<float>(step), 7});
    inputs[1].value = Tensor::from({1}, {step});
    session.run(inputs, outputs);
  }
  for (const NamedValue& output : outputs) {
    const Floats cache = floats(output.value);
    EXPECT_THAT(Floats(cache.begin(), cache.begin() + 8), ElementsAre(0, 7, 1, 7, 2, 7, 0, 0)) << output.name;
  }
}

// Each model's first output is bound to `x`, which something still needs after that output is made.
class AliasedOutputs : public Outputs {
 protected:
  void expect_the_unbound_results() const {
    const Session session = load();
    const NamedValues expected = session.run({{"x", list({1, 2, 3, 4})}});
    for (const bool write_in_place : {false, true}) {
      const NamedValue inputs[] = {{"x", list({1, 2, 3, 4})}};
      std::vector<NamedValue> outputs;
      for (const NamedValue& output : expected) {
        outputs.push_back(
            {output.name, outputs.empty() ? inputs[0].value : Tensor(DType::Float32, output.value.shape())});
      }
      session.run(inputs, outputs, {.write_in_place = write_in_place});
      for (size_t i = 0; i < outputs.size(); ++i) EXPECT_EQ(floats(outputs[i].value), floats(expected[i])) << i;
    }
  }
  EdgePtr head() const { return add("Slice", {x, integers_edge({0}), integers_edge({1})}); }
  const EdgePtr nine = Edge::constant(list({9}));
};
INSTANTIATE_TEST_SUITE_P(OptimizedOrNot, AliasedOutputs, ::testing::Bool());

TEST_P(AliasedOutputs, ALaterReader) {
  const EdgePtr updated = scatter(x, nine);
  model.output("y", updated);
  model.output("change", add("Sub", {updated, x}));
  expect_the_unbound_results();
}

TEST_P(AliasedOutputs, ALaterReaderOfAViewInALaterSegment) {
  const EdgePtr view = head();
  const EdgePtr updated = scatter(add("Gather", {x, add("Squeeze", {add("NonZero", {x})})}), nine);
  const EdgePtr direct = scatter(x, add("ReduceMax", {updated}));
  model.output("y", direct);
  model.output("change", add("Sub", {direct, view}));
  expect_the_unbound_results();
}

TEST_P(AliasedOutputs, TheInputAsAnotherOutput) {
  model.output("y", scatter(x, nine));
  model.output("old", add("Identity", {x}));
  expect_the_unbound_results();
}

TEST_P(AliasedOutputs, UpdatesThatComeFromTheInput) {
  model.output("y", add("ScatterElements", {x, integers_edge({3, 2, 1, 0}), x}));
  expect_the_unbound_results();
}

TEST_P(AliasedOutputs, AKernelThatCannotWorkInPlace) {
  model.output("y", add("Gather", {x, integers_edge({3, 2, 1, 0})}));
  expect_the_unbound_results();
}

TEST_P(AliasedOutputs, AKernelThatCanAndOneValueGivenTwice) {
  const EdgePtr y = add("Neg", {x});
  model.output("y", y);
  model.output("same", add("Identity", {y}));
  expect_the_unbound_results();
}

TEST_P(AliasedOutputs, AValueThatOnlyTheOtherBranchGives) {
  const EdgePtr negated = add("Neg", {x});
  Node& node = add.node("If", {add("Less", {add("ReduceSum", {negated}), scalar_edge(0.0F)})});
  Graph& taken = node.add_subgraph("then_branch");
  taken.add_output(Builder(taken.result())("Gather", {negated, integers_edge({3, 2, 1, 0})}));
  Graph& other = node.add_subgraph("else_branch");
  other.add_output(Builder(other.result())("Identity", {negated}));
  model.output("y", node.output(), Type::tensor(DType::Float32));
  model.output("negated", negated);
  expect_the_unbound_results();
}

TEST_P(Outputs, OneTensorForTwoInputsIsNotUpdatedEarly) {
  const EdgePtr updated = scatter(x, Edge::constant(list({9})));
  model.output("y", updated);
  model.output("change", add("Sub", {updated, model.input("old", DType::Float32, {-1})}));
  const Tensor shared = list({1, 2});
  const NamedValue inputs[] = {{"x", shared}, {"old", shared}};
  NamedValue outputs[] = {{"y", shared}, {"change", {}}};
  load().run(inputs, outputs, {.write_in_place = true});
  EXPECT_THAT(floats(shared), ElementsAre(9, 2));
  EXPECT_THAT(floats(outputs[1].value), ElementsAre(8, 0));
}

}  // namespace
}  // namespace ferrule::testing
