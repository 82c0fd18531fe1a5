#include "engine/cpu/tuned_test.h"
#include "kernels/depthwise.h"

namespace ferrule::testing {
namespace {

class Images : public TunedTest {
 protected:
  static Ints joined(Ints front, const Ints& back) {
    front.insert(front.end(), back.begin(), back.end());
    return front;
  }

  Attributes random_window(size_t rank) {
    return {
        {"strides", pick_list(rank, 1, 3)}, {"dilations", pick_list(rank, 1, 2)}, {"pads", pick_list(2 * rank, 0, 2)}};
  }

  // A residual of the result's shape, and an activation.
  EdgePtr finished(const EdgePtr& result, std::string_view activation) {
    return add(activation, {add("Add", {result, input(result->fact.shape().value())})});
  }
};
ON_EVERY_ISA(Images);

TEST_P(Images, ConvolutionsOfAnyGeometry) {
  for (int round = 0; round < 60; ++round) {
    start();
    const auto rank = static_cast<size_t>(pick(1, 3));
    const auto [groups, channels, filters] = std::tuple{pick({1, 1, 3}), pick({2, 3, 17}), pick({2, 9, 20})};
    Attributes attributes = random_window(rank);
    attributes.set("group", groups);
    const EdgePtr image = input(joined({pick(1, 2), groups * channels}, pick_list(rank, 5, rank == 3 ? 6 : 8)));
    const EdgePtr kernel = weights(joined({groups * filters, channels}, pick_list(rank, 1, 3)));
    expect_tuned("conv",
                 {finished(add("Conv", {image, kernel, weights({groups * filters})}, attributes), "HardSwish")});
  }
}

TEST_P(Images, TapsThatSpanBlocksOfDepthOrSeeOnlyPadding) {
  for (const int64_t length : {1, 2, 40}) {
    start();
    expect_tuned("conv", {add("Conv", {input({1, 150, length}), weights({70, 150, 5})}, {{"pads", Ints{2, 2}}})});
  }
}

TEST_P(Images, Depthwise) {
  for (const int64_t size : {2, 3, 5, 7}) {
    for (int round = 0; round < 14; ++round) {
      start();
      const int64_t channels = pick({5, 16, 21});
      const Attributes attributes{{"group", channels},
                                  {"strides", Ints(2, 1 + round % 2)},
                                  {"pads", pick_list(4, 0, size)},
                                  {"dilations", Ints(2, round >= 7 ? pick(2, std::max<int64_t>(12 / size, 2)) : 1)}};
      const EdgePtr image = input({pick(1, 2), channels, 13, pick({13, 14, 45})});
      expect_tuned("depthwise+add+relu",
                   {finished(add("Conv", {image, weights({channels, 1, size, size}), weights({channels})}, attributes),
                             "Relu")});
    }
  }
}

TEST_P(Images, DepthwiseWithSeveralFiltersAChannel) {
  for (const int64_t times : {2, 3, 4, 7}) {
    start();
    Attributes attributes = random_window(2);
    attributes.set("group", int64_t{5});
    expect_tuned("depthwise", {add("Conv", {input({2, 5, 7, 9}), weights({5 * times, 1, 3, 3})}, attributes)});
  }
}

TEST_P(Images, NarrowGroups) {
  for (int round = 0; round < 40; ++round) {
    start();
    const auto [size, groups] = std::pair{pick({2, 4, 8, 16}), pick({2, 3, 8})};
    const Attributes attributes{{"group", groups}, {"strides", pick_list(2, 1, 2)}, {"pads", pick_list(4, 0, 2)}};
    const EdgePtr image = input({pick(1, 2), groups * size, 5, pick({3, 14, 33})});
    const EdgePtr result =
        add("Conv", {image, weights({groups * size, size, pick(1, 3), 3}), weights({groups * size})}, attributes);
    const bool fits = size <= kernels::depthwise_kernels(GetParam()).widest_group;
    expect_tuned(fits ? "grouped conv+add+relu" : "conv", {finished(result, "Relu")});
  }
}

// Wide rows make short bands, so the ring of expanded rows wraps many times.
TEST_P(Images, DepthwiseBetweenPointwiseConvolutions) {
  for (int round = 0; round < 18; ++round) {
    start();
    const bool has_residual = round % 3 == 0;
    const auto [expands, projects] = std::pair{round % 3 != 1, round % 3 != 2};
    const auto [size, channels] = std::pair{pick({3, 5}), pick({24, 35})};
    Attributes attributes = has_residual ? Attributes{{"pads", Ints(4, size / 2)}} : random_window(2);
    attributes.set("group", channels);
    const int64_t inputs = expands ? 2 : channels;
    // A residual must be known to fit, and an image of a known size is fused only if it is large.
    const EdgePtr image = has_residual ? input({pick(1, 2), inputs, 21, 200})
                                       : input(noise({pick(1, 2), inputs, pick(9, 20), pick({9, 100, 200})}), true);
    EdgePtr result =
        expands ? add("Swish", {add("Conv", {image, weights({channels, 2, 1, 1}), weights({channels})})}) : image;
    result = add("Relu", {add("Conv", {result, weights({channels, 1, size, size}), weights({channels})}, attributes)});
    if (projects) result = add("Conv", {result, weights({2, channels, 1, 1}), weights({2})});
    if (has_residual) result = add("Add", {result, image});
    expect_tuned(has_residual ? "conv+swish, depthwise+relu, conv+add|"
                 : expands    ? "conv+swish, depthwise+relu|"
                              : "depthwise+relu, conv|",
                 {result});
  }
}

TEST_P(Images, LocalResponse) {
  for (int round = 0; round < 20; ++round) {
    start();
    const Attributes attributes{
        {"size", pick({1, 2, 5, 60})}, {"alpha", 3.0F}, {"beta", round % 2 == 0 ? 0.75F : 0.4F}, {"bias", 2.0F}};
    const float largest = round < 16 ? 1 : 1e22F;
    expect_tuned("local response",
                 {add("LRN", {input(noise({2, pick({1, 3, 16, 45}), 3, 2}, -largest, largest))}, attributes)});
  }
}

TEST_P(Images, AChannelShuffleStaysChannelsLast) {
  for (const int64_t groups : {2, 3, 4, 5}) {
    start();
    const int64_t channels = groups * 19;
    const EdgePtr features = add("Conv", {input({2, 3, 6, 5}), weights({channels, 3, 1, 1})});
    const EdgePtr swapped = add("Transpose", {add("Reshape", {features, integers_edge({2, groups, 19, 6, 5})})},
                                {{"perm", Ints{0, 2, 1, 3, 4}}});
    const EdgePtr shuffled = add("Reshape", {swapped, integers_edge({2, channels, 6, 5})});
    expect_tuned("conv|copy|conv|", {add("Conv", {shuffled, weights({4, channels, 1, 1})})});
  }
}

TEST_P(Images, TransposedConvolutionsThatTileTheirOutput) {
  for (int round = 0; round < 16; ++round) {
    start();
    const Ints kernel = pick_list(static_cast<size_t>(pick(1, 2)), 1, 3);
    const Ints sizes = joined(Ints(kernel.size() - 1, 3), {pick({12, 170})});
    // A large image with fewer than four filters keeps its channels first.
    const int64_t filters = sizes.back() == 12 ? pick({1, 3, 17}) : pick({4, 17});
    const EdgePtr result =
        add("ConvTranspose", {input(joined({2, 5}, sizes)), weights(joined({5, filters}, kernel)), weights({filters})},
            {{"strides", kernel}});
    expect_tuned("transposed conv", {round % 2 == 0 ? finished(result, "Relu") : add("Sigmoid", {result})});
  }
}

// Winograd's transforms round about ten times as much as a direct sum does.
TEST_P(Images, Winograd) {
  for (const int64_t side : {11, 12, 14, 41}) {
    start();
    const auto [channels, filters] = std::pair{pick({16, 19}), pick({16, 35})};
    const EdgePtr result =
        add("Conv", {input({2, channels, side, side + 1}), weights({filters, channels, 3, 3}), weights({filters})},
            {{"pads", pick_list(4, 0, 2)}});
    expect_tuned("winograd+add+leakyrelu", {finished(result, "LeakyRelu")}, 2e-5);
  }
}

TEST_P(Images, TransposedConvolutions) {
  for (int round = 0; round < 30; ++round) {
    start();
    const auto rank = static_cast<size_t>(pick(1, 2));
    const auto [groups, channels, filters] = std::tuple{pick({1, 1, 2}), pick({1, 5}), pick({1, 9, 16})};
    Attributes attributes = random_window(rank);
    attributes.set("group", groups);
    const EdgePtr image = input(joined({pick(1, 2), groups * channels}, pick_list(rank, 5, 8)));
    const EdgePtr kernel = weights(joined({groups * channels, filters}, pick_list(rank, 1, 4)));
    expect_tuned("transposed conv",
                 {finished(add("ConvTranspose", {image, kernel, weights({groups * filters})}, attributes), "Relu")});
  }
}

TEST_P(Images, DepthwiseTransposedConvolutions) {
  for (const int64_t channels : {2, 8, 19}) {
    start();
    Attributes attributes = random_window(2);
    attributes.set("group", channels);
    const EdgePtr result = add(
        "ConvTranspose", {input({2, channels, 5, 6}), weights({channels, 1, 4, 3}), weights({channels})}, attributes);
    expect_tuned("transposed conv", {finished(result, "Relu")});
  }
}

TEST_P(Images, Int8Convolutions) {
  for (int round = 0; round < 30; ++round) {
    start();
    const auto rank = static_cast<size_t>(pick(1, 3));
    const auto [channels, filters] = std::pair{pick({1, 3, 18}), pick({2, 9, 20})};
    const EdgePtr scale = scalar_edge(0.007F);
    const EdgePtr zero_point = round % 2 == 0 ? scalar_edge<std::int8_t>(-9) : scalar_edge<std::uint8_t>(100);
    const EdgePtr bytes =
        add("QuantizeLinear", {input(joined({2, channels}, pick_list(rank, 5, 7))), scale, zero_point});
    const EdgePtr kernel =
        add("DequantizeLinear",
            {weights(joined({filters, channels}, pick_list(rank, 1, 3)), -128, 127, DType::Int8),
             weights({filters}, 0.01F, 0.02F), weights({filters}, 0, round % 3 == 0 ? 9 : 1, DType::Int8)},
            {{"axis", int64_t{0}}});
    const EdgePtr image = add("DequantizeLinear", {bytes, scale, zero_point});
    expect_tuned("int8 conv", {add("Conv", {image, kernel, weights({filters})}, random_window(rank))});
  }
}

TEST_P(Images, Pools) {
  for (int round = 0; round < 60; ++round) {
    start();
    const auto rank = static_cast<size_t>(pick(1, 2));
    const bool takes_max = round % 2 == 0;
    Attributes attributes = random_window(rank);
    attributes.set("kernel_shape", pick_list(rank, 3, 4));
    attributes.set("ceil_mode", pick(0, 1));
    if (!takes_max) attributes.set("count_include_pad", pick(0, 1));
    // The convolution keeps the pool channels last.
    const EdgePtr image = add("Conv", {input(joined({2, 2}, pick_list(rank, 7, 11))),
                                       weights(joined({pick({1, 8, 19, 32}), 2}, Ints(rank, 1)))});
    expect_tuned(takes_max ? "max pool" : "average pool",
                 {add(takes_max ? "MaxPool" : "AveragePool", {image}, attributes)});
  }
}

TEST_P(Images, ResizeInBothLayouts) {
  for (const std::string mode : {"nearest", "linear", "cubic"}) {
    for (const bool follows_convolution : {false, true}) {
      start();
      EdgePtr image = input({2, 9, 6, 7});
      if (follows_convolution) image = add("Conv", {image, weights({11, 9, 1, 1})});
      const EdgePtr scales = Edge::constant(Tensor::from({4}, {1.0F, 1.0F, 0.7F, 2.5F}));
      expect_tuned("resize", {add("Resize", {image, nullptr, scales}, {{"mode", mode}})});
    }
  }
}

TEST_P(Images, OperatorsBetweenConvolutionsStayChannelsLast) {
  start();
  const EdgePtr features = add("Conv", {input({2, 3, 6, 5}), weights({8, 3, 1, 1})});
  const EdgePtr gate = add("Sigmoid", {add("Conv", {add("GlobalAveragePool", {features}), weights({8, 8, 1, 1})})});
  const EdgePtr excited = add("PRelu", {add("Mul", {features, gate}), weights({8, 1, 1})});
  const EdgePtr half = add("Slice", {excited, integers_edge({2}), integers_edge({6}), integers_edge({1})});
  const EdgePtr padded =
      add("Pad", {add("Concat", {half, features}, {{"axis", int64_t{1}}}), integers_edge({0, 1, 2, 0, 0, 0, 0, 1})});
  const EdgePtr classes = add("Softmax", {padded}, {{"axis", int64_t{1}}});
  // The plain Softmax would be chosen for any axis but the last.
  expect_tuned("softmax", {add("ReduceMean", {classes, integers_edge({2, 3})}, {{"keepdims", int64_t{0}}}), classes});
}

}  // namespace
}  // namespace ferrule::testing
