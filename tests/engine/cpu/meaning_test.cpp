// Fast paths keep what the plain one promises: signs, whole numbers, where a NaN goes, and the digits of long sums.
#include <cmath>

#include "engine/cpu/tuned_test.h"
#include "ferrule/session.h"

namespace ferrule::testing {
namespace {

class Meaning : public TunedTest {
 protected:
  static Tensor filled(const Shape& shape, float value) {
    Tensor tensor(DType::Float32, shape);
    std::fill_n(tensor.data<float>(), tensor.size(), value);
    return tensor;
  }
};
ON_EVERY_ISA(Meaning);

TEST_P(Meaning, DesignedFiltersAreSummedDirectly) {
  for (const std::string_view kind : {"one filter of one sign", "whole", "eighths", "trained"}) {
    start();
    Tensor filters = noise({16, 16, 3, 3}, -3, 3);
    for (size_t i = 0; i < filters.size(); ++i) {
      float& weight = filters.data<float>()[i];
      if (kind == "one filter of one sign" && i / 144 == 5) weight = std::abs(weight);
      if (kind == "whole" || kind == "eighths") weight = std::round(weight) / (kind == "whole" ? 1.0F : 8.0F);
    }
    const EdgePtr result = add("Conv", {input({1, 16, 12, 12}), Edge::constant(filters)}, {{"pads", Ints(4, 1)}});
    expect_tuned(kind == "trained" ? "winograd" : "conv|", {result}, kind == "trained" ? 2e-5 : 2e-6);
  }
}

// The pixel takes each place in a tile and in its border. The plain path has the outputs that may see it.
TEST_P(Meaning, WinogradKeepsAnInfinityOrANanInItsWindows) {
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  for (const float value : {kInfinity, -kInfinity, std::nanf("")}) {
    start();
    Tensor images = noise({6, 17, 11, 13});
    for (int64_t place = 0; place < 6; ++place) {
      images.data<float>()[((place * 17 + 16 - place) * 11 + 3 + place) * 13 + 12 - place] = value;
    }
    const EdgePtr sums = add("Conv", {input(images), weights({18, 17, 3, 3}), weights({18})}, {{"pads", Ints(4, 1)}});
    const EdgePtr residual = add("Neg", {input(sums->fact.shape().value())});
    expect_tuned("winograd+add+relu", {add("Relu", {add("Add", {sums, residual})})}, 2e-5);
  }
}

// Summed plainly in float32, these equal terms lose about 1e-4 or more.
TEST_P(Meaning, LongSumsDoNotDrift) {
  const Tensor picture = filled({2, 1, 400, 500}, 0.7F);
  start();
  expect_tuned("sum", {add("ReduceMean", {input(picture.reshaped({2, 100000, 2})), integers_edge({1})})});
  start();
  expect_tuned("average pool", {add("AveragePool", {input(picture, true)}, {{"kernel_shape", Ints{400, 500}}})});
}

TEST_P(Meaning, AnInfinityInALargeWindowStaysOne) {
  start();
  Tensor picture = noise({2, 3, 30, 40});
  picture.data<float>()[5] = std::numeric_limits<float>::infinity();
  expect_tuned("average pool", {add("AveragePool", {input(picture)}, {{"kernel_shape", Ints{29, 39}}})}, 1e-5);
}

TEST_P(Meaning, VeryDeepProductsDoNotDrift) {
  constexpr int64_t kDepth = (1 << 20) + 1;
  start();
  const Tensor row = filled({1, kDepth}, 0.7F);
  const EdgePtr x = model().input("x", DType::Float32, {1, kDepth});
  model().output("mean", add("MatMul", {x, Edge::constant(filled({kDepth, 1}, 1))}));
  model().output("energy", add("MatMul", {x, add("Transpose", {x})}));
  const NamedValues found = Session::from_bytes(model().bytes()).run({{"x", row}});
  EXPECT_NEAR(found[0].values<float>()[0] / (0.7 * kDepth), 1, 3e-6);
  EXPECT_NEAR(found[1].values<float>()[0] / (0.49 * kDepth), 1, 3e-6);
}

}  // namespace
}  // namespace ferrule::testing
