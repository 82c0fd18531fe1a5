#include "engine/passes/sketch.h"

namespace ferrule::testing {
namespace {

EdgePtr reduce(const Sketch& m, const char* type, const EdgePtr& x, const Ints& axes) {
  return m.add(type, {x, integers_edge(axes)});
}

EdgePtr softmax(const Sketch& m, const EdgePtr& x, const Ints& max_axes, const Ints& sum_axes) {
  const EdgePtr powers = m.add("Exp", {m.add("Sub", {x, reduce(m, "ReduceMax", x, max_axes)})});
  return m.add("Div", {powers, reduce(m, "ReduceSum", powers, sum_axes)});
}

EdgePtr log_softmax(const Sketch& m, const EdgePtr& x, const EdgePtr& source_of_max) {
  const EdgePtr shifted = m.add("Sub", {x, reduce(m, "ReduceMax", source_of_max, {1})});
  return m.add("Sub", {shifted, m.add("Log", {reduce(m, "ReduceSum", m.add("Exp", {shifted}), {1})})});
}

TEST(Recognize, WrittenOutSoftmax) {
  check({{"Softmax", MODEL(softmax(m, x, {2}, {-1}))},
         {"Softmax", MODEL(softmax(m, x, {1}, {1}))},
         {"LogSoftmax", MODEL(log_softmax(m, x, x))},
         {"Div Exp ReduceMax ReduceSum Sub", MODEL(softmax(m, x, {1}, {2}))},
         {"Div Exp ReduceMax ReduceSum Sub", MODEL(softmax(m, x, {1, 2}, {1, 2}))},
         {"Exp Log ReduceMax ReduceSum Sub Sub", MODEL(log_softmax(m, x, m.x({1, 4, 6})))}});
}

}  // namespace
}  // namespace ferrule::testing
