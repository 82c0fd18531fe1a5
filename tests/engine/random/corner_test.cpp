// Corners in which the plain and the tuned kernels can easily disagree.
#include "engine/passes/sketch.h"
#include "ferrule/session.h"

namespace ferrule::testing {
namespace {

// The first element of `y`, on both paths, where the only input is zeros.
void expect_first(Sketch& m, const EdgePtr& y, bool (*holds)(float)) {
  m.output("y", y);
  const Tensor x(DType::Float32, *m.model.graph->inputs().front()->fact.shape());
  for (const bool optimize : {false, true}) {
    const float found = Session::from_bytes(m.bytes(), {.optimize = optimize}).run({{"x0", x}})[0].values<float>()[0];
    EXPECT_TRUE(holds(found)) << found << " with optimize " << optimize;
  }
}

TEST(Corners, TheMeanOfAnEmptyImageIsNaN) {
  Sketch m;
  expect_first(m, m.add("GlobalAveragePool", {m.x({1, 2, 0})}), [](float y) { return std::isnan(y); });
}

TEST(Corners, TheLargestOfPaddingAloneIsMinusInfinity) {
  Sketch m;
  const Attributes window{{"kernel_shape", Ints{2}}, {"dilations", Ints{2}}, {"pads", Ints{1, 1}}};
  expect_first(m, m.add("MaxPool", {m.x({1, 2, 1})}, window), [](float y) { return y == -INFINITY; });
}

TEST(Corners, MaxPoolKeepsNaN) {
  Sketch m;
  const EdgePtr x = m.add("Div", {m.x({1, 2, 3}), Edge::constant(Tensor::from<float>({3}, {1, 0, 1}))});
  expect_first(m, m.add("MaxPool", {x}, {{"kernel_shape", Ints{3}}}), [](float y) { return std::isnan(y); });
}

TEST(Corners, ResizeIgnoresAnInfinityOfWeightZero) {
  for (const int64_t inner : {1, 4}) {
    Sketch m;
    const EdgePtr x = m.add("Add", {m.x({2, inner}), Edge::constant(Tensor::from<float>({2, 1}, {3, INFINITY}))});
    const Attributes linear{{"mode", std::string("linear")},
                            {"coordinate_transformation_mode", std::string("asymmetric")}};
    expect_first(m, m.add("Resize", {x, nullptr, nullptr, integers_edge({4, inner})}, linear),
                 [](float y) { return y == 3; });
  }
}

}  // namespace
}  // namespace ferrule::testing
