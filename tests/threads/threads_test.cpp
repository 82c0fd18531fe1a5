#include <gtest/gtest.h>

#include <thread>

#include "ferrule/session.h"
#include "support/test_model.h"

namespace ferrule::testing {
namespace {

TEST(Threads, ConcurrentRunsWithShapesOfTheirOwn) {
  constexpr int64_t kSide = 256;
  TestModel model;
  const EdgePtr ones = Edge::constant(Tensor::from({kSide, kSide}, Floats(kSide * kSide, 1)));
  model.output("y", model.add("Relu", {model.add("MatMul", {model.input("x", DType::Float32, {-1, kSide}), ones})}));
  const Session session = Session::from_bytes(model.bytes(), {.threads = 2});
  std::vector<std::jthread> callers;
  for (int caller = 1; caller <= 4; ++caller) {
    callers.emplace_back([&session, caller] {
      for (int64_t rows = 1; rows < 30; rows += caller) {
        const Tensor x = Tensor::from({rows, kSide}, Floats(rows * kSide, static_cast<float>(caller)));
        ASSERT_EQ(session.run({{"x", x}})[0].values<float>().to_vector(), Floats(rows * kSide, caller * kSide));
      }
    });
  }
}

}  // namespace
}  // namespace ferrule::testing
