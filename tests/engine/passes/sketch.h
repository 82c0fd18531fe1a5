#pragma once

#include <gtest/gtest.h>

#include <cmath>
#include <set>
#include <string>

#include "support/comparison.h"

namespace ferrule::testing {

// A model under construction, and what the passes make of it.
class Sketch : public TestModel {
 public:
  using TestModel::TestModel;

  // A size of -1 is free, and all free sizes are equal in a run.
  EdgePtr x(const Ints& sizes, DType dtype = DType::Float32) {
    return input(format_text("x{}", model.graph->inputs().size()), dtype, sizes);
  }
  EdgePtr weights(const Ints& sizes, float center = 0) { return Edge::constant(random_.floats(sizes, 0.5F, center)); }
  EdgePtr transpose(const EdgePtr& edge, const Ints& perm) const { return add("Transpose", {edge}, {{"perm", perm}}); }
  EdgePtr reshape(const EdgePtr& edge, const Ints& sizes) const { return add("Reshape", {edge, integers_edge(sizes)}); }
  EdgePtr cast(const EdgePtr& edge, DType to) const { return add("Cast", {edge}, {{"to", static_cast<int64_t>(to)}}); }
  EdgePtr join(const std::vector<EdgePtr>& edges) const { return add("Concat", edges, {{"axis", int64_t{0}}}); }
  EdgePtr size(const EdgePtr& edge, int64_t axis) const {
    return add("Gather", {add("Shape", {edge}), integers_edge({axis})});
  }

  // The operators that the passes leave of a model with these outputs, by name. It checks that the results stay.
  std::string optimized(const std::vector<EdgePtr>& outputs);
  // The graph that optimized() made.
  Graph& result() const { return *result_.graph; }

 private:
  Random random_{1};
  Model result_;
};

inline EdgePtr f(float value) {
  return scalar_edge(value);
}

inline Attributes axis(int64_t value) {
  return {{"axis", value}};
}

inline std::string Sketch::optimized(const std::vector<EdgePtr>& outputs) {
  for (const EdgePtr& edge : outputs) output(format_text("y{}", model.graph->outputs().size()), edge);
  Tally tally;
  result_ = compare_with_plain(*this, 1, tally);
  EXPECT_EQ(tally.refused + tally.ill_conditioned, 0);
  std::multiset<std::string> types;
  for_each_node(result(), [&](const Node& node) { types.insert(node.op_type); });
  std::string operators;
  for (const std::string& type : types) operators += (operators.empty() ? "" : " ") + type;
  return operators;
}

// A model of one input and the operators that must be left of it.
struct Case {
  const char* expected;
  EdgePtr (*make)(Sketch& m, const EdgePtr& x);
};

inline void check(std::initializer_list<Case> cases, const Ints& sizes = {-1, 4, 6}) {
  for (const Case& entry : cases) {
    Sketch m;
    const EdgePtr y = entry.make(m, m.x(sizes));
    EXPECT_EQ(m.optimized({y}), entry.expected) << listing(*m.model.graph);
  }
}

#define MODEL(expression) []([[maybe_unused]] Sketch& m, [[maybe_unused]] const EdgePtr& x) { return expression; }

}  // namespace ferrule::testing
