#include "engine/cpu/tuned_test.h"
#include "ops/table.h"

namespace ferrule::testing {
namespace {

class VectorModels : public TunedTest {
 protected:
  Floats list(int64_t count, float low = -1, float high = 1) {
    return noise({count}, low, high).values<float>().to_vector();
  }
  EdgePtr last_output(const std::string& type, const EdgePtr& x, const Attributes& attributes) {
    model().model.info.opsets = {{"ai.onnx", 21}, {"ai.onnx.ml", 1}};
    const size_t outputs = type.ends_with("Classifier") ? 2 : 1;
    return model().add.node(type, {x}, attributes, outputs, kMlDomain).output(outputs - 1);
  }
  int64_t any_rows() { return pick({1, 7, 8, 9, 17, 40}); }
  // With positive weights the sums do not cancel, so a relative tolerance fits them.
  Attributes machine(const std::string& kernel, int64_t vectors, int64_t length, int64_t weights) {
    return {{"kernel_type", kernel},
            {"kernel_params", Floats{1.0F / static_cast<float>(length), 1.5, static_cast<float>(pick(0, 5))}},
            {"support_vectors", list(vectors * length, 0)},
            {"coefficients", list(weights, 0)},
            {"rho", list(3, 0)}};
  }
};
ON_EVERY_ISA(VectorModels);

TEST_P(VectorModels, LinearOnesOfEverySize) {
  for (const int64_t targets : {1, 2, 3, 8, 15, 16, 17, 63, 64, 70}) {
    for (const int64_t length : {1, 15, 33, 256, 257, 4200}) {
      start();
      const Attributes attributes{
          {"coefficients", list(targets * length, 0)}, {"intercepts", list(targets, 0)}, {"targets", targets}};
      expect_tuned("similarities", {last_output("LinearRegressor", input(noise({any_rows(), length}, 0)), attributes)});
    }
  }
}

TEST_P(VectorModels, MachinesWithEveryKernel) {
  for (const std::string kernel : {"LINEAR", "POLY", "RBF", "SIGMOID"}) {
    for (const int64_t vectors : {3, 16, 21, 67}) {
      const int64_t length = pick({2, 9, 50, 300});
      start();
      const EdgePtr x = input(noise({any_rows(), length}, 0, 1, pick(0, 1) == 0 ? DType::Float32 : DType::Float64));
      Attributes regressor = machine(kernel, vectors, length, vectors);
      regressor.set("n_supports", vectors);
      Attributes classifier = machine(kernel, vectors, length, 2 * vectors);
      classifier.set("classlabels_ints", Ints{4, 5, 6});
      classifier.set("vectors_per_class", Ints{1, vectors / 2, vectors - 1 - vectors / 2});
      expect_tuned("similarities", {last_output("SVMClassifier", x, classifier)});
      start();
      expect_tuned("similarities", {last_output("SVMRegressor", input(noise({any_rows(), length}, 0)), regressor)});
    }
  }
}

TEST_P(VectorModels, Distances) {
  for (const int64_t rows : {1, 3, 4, 9, 70}) {
    for (const int64_t length : {0, 1, 15, 64, 600}) {
      start();
      const std::vector inputs{input(noise({rows, length})), input(noise({pick({1, 16, 67}), length}))};
      const Attributes attributes{{"metric", std::string(pick(0, 1) == 0 ? "euclidean" : "sqeuclidean")}};
      expect_tuned("distances", {model().add.node("CDist", inputs, attributes, 1, kMicrosoftDomain).output()});
    }
  }
}

TEST_P(VectorModels, ANanOrAnInfinityStaysInItsRow) {
  for (const std::string kernel : {"LINEAR", "POLY", "RBF", "SIGMOID"}) {
    start();
    Tensor x = noise({11, 5}, 0);
    x.data<float>()[7] = std::numeric_limits<float>::quiet_NaN();
    x.data<float>()[52] = std::numeric_limits<float>::infinity();
    Attributes attributes = machine(kernel, 19, 5, 19);
    attributes.set("n_supports", int64_t{19});
    expect_tuned("similarities", {last_output("SVMRegressor", input(x), attributes)});
  }
}

}  // namespace
}  // namespace ferrule::testing
