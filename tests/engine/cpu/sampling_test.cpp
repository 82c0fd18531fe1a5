// Steps that move, pool or resample elements, in every type and with the channels first.
#include <cmath>

#include "base/convert.h"
#include "engine/cpu/tuned_test.h"

namespace ferrule::testing {
namespace {

using enum DType;

class Sampling : public TunedTest {
 protected:
  Ints shape(Ints front, size_t rank, int64_t low, int64_t high) {
    for (size_t axis = 0; axis < rank; ++axis) front.push_back(pick(low, high));
    return front;
  }

  // Few different values, so that there are ties. Floats get a NaN and both infinities.
  Tensor coarse(const Ints& sizes, DType dtype) {
    Tensor values = converted(noise(sizes, dtype == UInt8 ? 0 : -9, 9, Int32), Float32);
    if (types::kFloats.contains(dtype)) {
      for (const float special : {NAN, INFINITY, -INFINITY, -0.0F})
        values.data<float>()[pick(0, static_cast<int64_t>(values.size()) - 1)] = special;
    }
    return converted(values, dtype);
  }

  EdgePtr of_any_width(const Ints& sizes, int round) {
    return input(noise(sizes, 0, 250, std::array{UInt8, Int16, Float32, Float64}[round % 4]));
  }
};
ON_EVERY_ISA(Sampling);

TEST_P(Sampling, TransposesOfEveryWidth) {
  for (int round = 0; round < 200; ++round) {
    start();
    const Ints sizes{pick({1, 2, 3, 4, 17, 70}), pick({2, 3, 4, 8, 16, 33, 131}), pick({1, 1, 2, 3, 4, 9, 65})};
    const Ints perm = std::array{Ints{1, 0, 2}, Ints{2, 1, 0}, Ints{1, 2, 0}, Ints{2, 0, 1}, Ints{0, 2, 1}}[pick(0, 4)];
    if (sizes[0] == 1 || sizes[2] == 1 ? perm != Ints{2, 1, 0} || sizes[0] == sizes[2] : false) continue;
    expect_tuned("copy", {add("Transpose", {of_any_width(sizes, round)}, {{"perm", perm}})}, 0);
  }
}

TEST_P(Sampling, StepsRepeatsAndPaddingOfEveryWidth) {
  for (int round = 0; round < 80; ++round) {
    start();
    const EdgePtr x = of_any_width({pick(1, 2), 4, pick(4, 9), pick({4, 15, 16, 31, 32, 33, 127, 129})}, round);
    const int64_t step = pick({-2, -1, 2, 3});
    const std::string mode = std::array{"constant", "reflect", "edge", "wrap"}[pick(0, 3)];
    const Ints axis{4};
    expect_tuned(
        "copy",
        {add("Slice", {x, integers_edge({step > 0 ? 0 : -1}), integers_edge({step * 999}), integers_edge({3}),
                       integers_edge({step})}),
         add("Pad", {x, integers_edge({0, 0, pick(0, 3), pick(1, 3), 0, 0, pick(0, 3), pick(0, 3)})}, {{"mode", mode}}),
         add("Expand", {add("Unsqueeze", {x, integers_edge(axis)}), integers_edge({pick({2, 3, 4, 70})})}),
         add("DepthToSpace", {x}, {{"blocksize", int64_t{2}}})},
        0);
  }
}

TEST_P(Sampling, PoolsOfAnyRankAndType) {
  for (int round = 0; round < 150; ++round) {
    start();
    const auto rank = static_cast<size_t>(pick(1, 3));
    const auto [type, kernel] = std::array{std::pair{"MaxPool", "max pool"}, std::pair{"AveragePool", "average pool"},
                                           std::pair{"LpPool", "norm pool"}}[round % 5 % 3];
    const bool takes_max = round % 5 % 3 == 0;
    const DType dtype = std::array{Float32, Float64, UInt8, Int8}[pick(0, takes_max ? 3 : 1)];
    Attributes attributes{{"kernel_shape", pick_list(rank, 1, 4)},
                          {"strides", pick_list(rank, 1, 3)},
                          {"dilations", pick_list(rank, 1, 2)},
                          {"pads", pick_list(2 * rank, 0, 2)},
                          {"ceil_mode", pick(0, 1)}};
    attributes.set(takes_max            ? "storage_order"
                   : round % 5 % 3 == 1 ? "count_include_pad"
                                        : "p",
                   round % 5 == 2 ? pick(1, 4) : pick(0, 1));
    const EdgePtr image = input(coarse(shape({pick(1, 2), pick({1, 3, types::kBytes.contains(dtype) ? 7 : 19})}, rank,
                                             8, std::array{300, 70, 10}[rank - 1]),
                                       dtype));
    expect_tuned(kernel,
                 model().add.node(type, {image}, attributes, round % 5 == 3 && dtype != Float64 ? 2 : 1).outputs(),
                 takes_max ? 0 : 2e-6);
  }
}

TEST_P(Sampling, PoolsWithLongWindows) {
  for (const std::string type : {"AveragePool", "MaxPool"}) {
    start();
    expect_tuned(
        type == "MaxPool" ? "max pool" : "average pool",
        {add(type, {input(noise({1, 1, 3000}, 0, 1))}, {{"kernel_shape", Ints{700}}, {"pads", Ints{300, 20}}})});
  }
  start();
  expect_tuned("norm pool", {add("GlobalLpPool", {input({2, 9, 5, 30})})});
}

TEST_P(Sampling, ResizeInEveryType) {
  for (int round = 0; round < 90; ++round) {
    start();
    const std::string mode = std::array{"nearest", "linear", "cubic"}[round % 3];
    const auto rank = static_cast<size_t>(pick(1, 3));
    const int64_t largest = rank == 3 ? 12 : 60;
    Ints from = shape({pick(1, 2), pick({1, 5})}, rank, 1, largest);
    Ints to = shape({from[0], from[1]}, rank, 1, largest);
    if (mode == "nearest" && round % 2 == 0) to.back() = (from.back() *= 2) / 2;
    if (from == to) continue;
    const bool blends_bytes = mode != "nearest" && round % 4 == 0;
    const EdgePtr x = mode == "nearest" ? of_any_width(from, round)
                      : blends_bytes    ? input(noise(from, 64, 127, Int8))
                                        : input(from);
    // Sums in float32 and in float64 may fall on either side of a half.
    expect_tuned(mode == "nearest" || blends_bytes ? "resize" : "",
                 {add("Resize", {x, nullptr, nullptr, integers_edge(to)}, {{"mode", mode}})},
                 blends_bytes ? 1.0 / 64 : 2e-6);
  }
}

TEST_P(Sampling, ResizeThatExtrapolates) {
  for (const std::string mode : {"nearest", "linear"}) {
    start();
    const EdgePtr roi = Edge::constant(Tensor::from({8}, {0.0F, 0.0F, -0.3F, 0.2F, 1.0F, 1.0F, 0.9F, 1.4F}));
    const Attributes attributes{{"mode", mode},
                                {"coordinate_transformation_mode", std::string("tf_crop_and_resize")},
                                {"extrapolation_value", 3.0F}};
    expect_tuned("resize",
                 {add("Resize", {input({2, 3, 20, 9}), roi, nullptr, integers_edge({2, 3, 11, 31})}, attributes)});
  }
}

TEST_P(Sampling, GridSample) {
  for (int round = 0; round < 81; ++round) {
    start();
    const auto rank = static_cast<size_t>(pick({1, 2, 2, 2, 3}));
    const Attributes attributes{
        {"mode", std::string(std::array{"nearest", "linear", "cubic"}[round % 3])},
        {"padding_mode", std::string(std::array{"zeros", "border", "reflection"}[round / 3 % 3])},
        {"align_corners", pick(0, 1)}};
    Ints points = shape({2}, rank, 3, rank == 3 ? 6 : 19);
    points.push_back(static_cast<int64_t>(rank));
    Tensor grid = noise(points, -1.3F, 1.3F);
    std::ranges::copy(std::array{NAN, INFINITY, 1e30F, -1.0F, 0.0F, 1.0F}, grid.data<float>());
    expect_tuned(
        "grid sample",
        {add("GridSample", {input(coarse(shape({2, pick({1, 3, 4, 19, 70})}, rank, 1, 12), Float32)), input(grid)},
             attributes)});
  }
}

TEST_P(Sampling, DeformableConvolutions) {
  for (int round = 0; round < 24; ++round) {
    start();
    const auto rank = static_cast<size_t>(pick({1, 2, 2, 3}));
    const auto [groups, offset_groups, channels] = std::tuple{pick(1, 2), pick(1, 2), pick({2, 18})};
    const Ints sizes = pick_list(rank, 4, rank == 3 ? 5 : 17);
    const auto with = [](Ints front, const Ints& back) {
      front.insert(front.end(), back.begin(), back.end());
      return front;
    };
    const int64_t taps = Shape(Ints(rank, 3)).element_count() * offset_groups;
    expect_tuned("deformable conv",
                 {add("DeformConv",
                      {input(with({2, channels}, sizes)), weights(with({7 * groups, channels / groups}, Ints(rank, 3))),
                       input(noise(with({2, taps * std::ssize(sizes)}, sizes), -2, 2)), weights({7 * groups}),
                       round % 2 == 0 ? input(with({2, taps}, sizes)) : nullptr},
                      {{"group", groups}, {"offset_group", offset_groups}, {"pads", Ints(2 * rank, 1)}})});
  }
}

TEST_P(Sampling, RoiAlign) {
  for (int round = 0; round < 48; ++round) {
    start();
    const Attributes attributes{
        {"mode", std::string(round % 2 == 0 ? "avg" : "max")},
        {"coordinate_transformation_mode", std::string(round % 4 < 2 ? "half_pixel" : "output_half_pixel")},
        {"output_height", pick({1, 3, 14})},
        {"output_width", pick({1, 2, 14})},
        {"sampling_ratio", pick({0, 0, 2, 9})}};
    // Some boxes are turned around, and some reach past the image.
    Tensor boxes = noise({5, 4}, -6, 50);
    boxes.data<float>()[2] = round % 3 == 0 ? NAN : 1e6F;
    const EdgePtr image = input(coarse({2, pick({1, 5, 33}), pick(1, 45), pick(1, 45)}, Float32));
    expect_tuned("region align",
                 {add("RoiAlign", {image, input(boxes), input(noise({5}, 0, 1.9F, Int64))}, attributes)});
  }
}

}  // namespace
}  // namespace ferrule::testing
