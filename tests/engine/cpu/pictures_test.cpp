#include "engine/cpu/tuned_test.h"

namespace ferrule::testing {
namespace {

class Pictures : public TunedTest {
 protected:
  EdgePtr resize(const EdgePtr& picture, const Ints& sizes, const std::string& mode) {
    return add("Resize", {picture, nullptr, nullptr, integers_edge(sizes)},
               {{"mode", mode}, {"antialias", int64_t{mode != "nearest"}}, {"exclude_outside", pick(0, 1)}});
  }
  std::string any_mode() { return Strings{"nearest", "linear", "cubic"}[pick(0, 2)]; }
};
ON_EVERY_ISA(Pictures);

// Sums in float32 and in float64 may fall on either side of a half, so bytes may differ by one.
constexpr double kOneByte = 1.0 / 128;

TEST_P(Pictures, BytesInBothLayouts) {
  for (int turn = 0; turn < 60; ++turn) {
    start();
    const int64_t channels = pick({1, 2, 3, 4, 7});
    const size_t height_axis = pick(1, 2);
    Ints from{pick(1, 2), channels, channels, channels};
    Ints to = from;
    for (const size_t axis : {height_axis, height_axis + 1}) {
      from[axis] = pick(1, 70);
      to[axis] = pick(1, 70);
    }
    const size_t kept = height_axis + pick(0, 1);
    if (turn % 3 == 0) to[kept] = from[kept];
    if (to == from) continue;
    const std::string mode = any_mode();
    const bool has_bands = mode != "nearest" && Shape(to).element_count() <= Shape(from).element_count();
    expect_tuned(has_bands ? "picture resize" : "resize",
                 {resize(input(noise(from, 128, 255, DType::UInt8)), to, mode)}, kOneByte);
  }
}

TEST_P(Pictures, HalvesRoundAsOnThePlainPath) {
  for (const int64_t antialias : {0, 1}) {
    start();
    const EdgePtr picture = input(noise({1, 16, 64, 3}, 0, 256, DType::UInt8));
    // Halving gives weights of eighths or halves, whose sums are exact.
    const Attributes filter{{"mode", std::string("linear")}, {"antialias", antialias}};
    expect_tuned("picture resize", {add("Resize", {picture, nullptr, nullptr, integers_edge({1, 8, 32, 3})}, filter)},
                 0);
  }
}

TEST_P(Pictures, CubicOvershootIsClamped) {
  start();
  const Tensor stripes = Tensor::from<std::uint8_t>({1, 2, 6}, {0, 0, 255, 255, 0, 255, 255, 255, 0, 0, 255, 0});
  expect_tuned("resize", {resize(input(stripes), {1, 5, 41}, "cubic")}, kOneByte);
}

TEST_P(Pictures, FloatsThatShrink) {
  for (int turn = 0; turn < 30; ++turn) {
    start();
    const int64_t channels = pick(1, 4);
    Tensor picture = noise({2, pick(30, 60), pick(30, 60), channels});
    // It must reach neither the other channels nor pixels that give it no weight.
    picture.data<float>()[pick(0, 1000)] = std::numeric_limits<float>::infinity();
    const std::string mode = turn % 2 == 0 ? "linear" : "nearest";
    expect_tuned(mode == "linear" ? "picture resize" : "resize",
                 {resize(input(picture), {2, pick(1, 29), pick(1, 29), channels}, mode)});
  }
}

TEST_P(Pictures, CastFromBytes) {
  for (const int64_t count : {1, 7, 16, 33, 70000}) {
    start();
    const EdgePtr floats = add("Cast", {input(noise({count}, 0, 256, DType::UInt8))}, {{"to", int64_t{1}}});
    expect_tuned("elementwise", {floats}, 0);
  }
}

}  // namespace
}  // namespace ferrule::testing
