// Quantised layers on every kernel for bytes. Results must have the plain path's very bits: where that path multiplies
// floats, the scales are powers of two.
#include <cmath>
#include <cstdlib>

#include "engine/cpu/tuned_test.h"
#include "kernels/integer_winograd.h"
#include "kernels/products.h"

namespace ferrule::testing {
namespace {

class Bytes : public TunedTest {
 protected:
  struct Scale {
    EdgePtr factor;
    EdgePtr zero;
  };

  // Runs `body` on each kernel of this instruction set in turn.
  void rounds(int count, FunctionRef<void(int)> body) {
    for (const kernels::ProductKernel& kernel : kernels::byte_product_kernels()) {
      const bool runs = (kernel.features & ~(kernels::processor_features() | kernels::kAmxModel)) == 0;
      if (!runs || kernels::widest_isa(kernel.features) != GetParam()) continue;
      SCOPED_TRACE(kernels::isa_setting(kernel.features));
      setenv("FERRULE_ISA", kernels::isa_setting(kernel.features).c_str(), 1);
      for (int round = 0; round < count && !HasFailure(); ++round) {
        SCOPED_TRACE(round);
        start();
        body(round);
      }
    }
  }

  DType any_bytes() { return pick(0, 1) == 0 ? DType::UInt8 : DType::Int8; }
  Tensor bytes(const Shape& shape, DType dtype) {
    return dtype == DType::Int8 ? noise(shape, -128.9F, 127.9F, dtype) : noise(shape, 0, 255.9F, dtype);
  }
  EdgePtr given(const Tensor& value, bool is_constant) { return is_constant ? Edge::constant(value) : input(value); }

  Scale scale(float factor, DType dtype) { return {scalar_edge(factor), Edge::constant(bytes({}, dtype))}; }
  EdgePtr quantize(const EdgePtr& x, const Scale& to) { return add("QuantizeLinear", {x, to.factor, to.zero}); }
  EdgePtr dequantize(const EdgePtr& x, const Scale& from) {
    return add("DequantizeLinear", {x, from.factor, from.zero});
  }
  EdgePtr rounded(const EdgePtr& x, const Scale& to) { return dequantize(quantize(x, to), to); }
  EdgePtr real_input(const Shape& shape, float factor, DType dtype, bool is_dynamic = false) {
    return dequantize(input(bytes(shape, dtype), is_dynamic), scale(factor, dtype));
  }

  // Small weights, so that float32 holds every sum.
  EdgePtr convolve(const EdgePtr& x, const Ints& shape, Attributes attributes = {}) {
    const EdgePtr zeros = weights({shape[0]}, 0, static_cast<float>(pick({1, 1, 5})), DType::Int8);
    const EdgePtr factors = Edge::constant(Tensor::from({shape[0]}, Floats(static_cast<size_t>(shape[0]), 0x1p-6F)));
    const EdgePtr filters =
        add("DequantizeLinear", {weights(shape, -20, 20, DType::Int8), factors, zeros}, {{"axis", int64_t{0}}});
    const EdgePtr bias = add("DequantizeLinear", {weights({shape[0]}, -900, 900, DType::Int32), scalar_edge(0x1p-11F)});
    return add("Conv", {x, filters, bias}, std::move(attributes));
  }

  struct Convolution {
    Ints image;
    Ints filters;
    Attributes attributes;
  };

  // Dense, depthwise and grouped ones by turns.
  Convolution any_convolution(int round) {
    const auto rank = static_cast<size_t>(pick({1, 2, 2, 3}));
    const int64_t groups = round % 3 == 0 ? 1 : round % 3 == 1 ? pick({2, 15, 16, 33, 70}) : pick({2, 3, 8});
    const int64_t channels = round % 3 == 1 ? 1 : pick({1, 3, 4, 17, 24});
    const int64_t filters = round % 3 == 1 ? 1 : round % 3 == 0 ? pick({1, 16, 31, 48, 65, 130}) : pick({2, 5, 17});
    Convolution layer{pick_list(rank, 5,
                                rank == 1   ? 70
                                : rank == 2 ? 9
                                            : 5),
                      pick_list(rank, 1, 3),
                      {{"group", groups},
                       {"strides", pick_list(rank, 1, 2)},
                       {"dilations", pick_list(rank, 1, 2)},
                       {"pads", pick_list(2 * rank, 0, pick({0, 2, 4}))}}};
    layer.image.insert(layer.image.begin(), {pick(1, 2), groups * channels});
    layer.filters.insert(layer.filters.begin(), {groups * filters, channels});
    return layer;
  }

  void expect_only(std::string_view kernel, const std::vector<EdgePtr>& outputs) {
    expect_tuned(kernel, outputs, 0);
    EXPECT_EQ(kernels_run().find("|quantize"), std::string::npos) << kernels_run();
    EXPECT_EQ(kernels_run().find("|dequantize"), std::string::npos) << kernels_run();
  }
};
ON_EVERY_ISA(Bytes);

TEST_P(Bytes, ConvolutionsAlone) {
  rounds(36, [&](int round) {
    const Convolution layer = any_convolution(round);
    const auto [from, of, to] = std::tuple{any_bytes(), any_bytes(), any_bytes()};
    const bool is_fixed = pick(0, 1) == 0;
    const Shape each = pick(0, 1) == 0 ? Shape() : Shape{layer.filters[0]};
    const EdgePtr x = input(bytes(layer.image, from));
    const EdgePtr zero = given(bytes({}, from), is_fixed);
    const EdgePtr filters = given(bytes(layer.filters, of), pick(0, 2) > 0);
    const EdgePtr zeros = given(pick(0, 1) == 0 ? Tensor(of, each) : bytes(each, of), pick(0, 2) > 0);
    if (round % 2 == 0) return expect_only("int8", {add("ConvInteger", {x, filters, zero, zeros}, layer.attributes)});
    expect_only("int8", {add("QLinearConv",
                             {x, given(Tensor::scalar(0.03F), is_fixed), zero, filters, weights(each, 0.001F, 0.002F),
                              zeros, scalar_edge(0.021F), Edge::constant(bytes({}, to)),
                              weights({layer.filters[0]}, -9000, 9000, DType::Int32)},
                             layer.attributes)});
  });
}

TEST_P(Bytes, HugeStridesOverHugePadding) {
  rounds(2, [&](int round) {
    constexpr int64_t kFar = 1 << 20;
    const Attributes window{{"group", int64_t{1 + 3 * round}}, {"pads", Ints(4, kFar)}, {"strides", Ints(2, kFar)}};
    expect_only("int8",
                {add("ConvInteger",
                     {input(bytes({1, 4, 3, 3}, DType::UInt8)),
                      Edge::constant(bytes({4, 4 - 3 * round, 2, 2}, DType::Int8)), scalar_edge<std::uint8_t>(9)},
                     window)});
  });
}

TEST_P(Bytes, MatrixProductsAlone) {
  const std::vector<std::pair<Ints, Ints>> batches{{{}, {}}, {{2}, {}}, {{4}, {4}}, {{2, 1}, {3}}, {{}, {2}}};
  rounds(40, [&](int round) {
    auto [left, right] = batches[static_cast<size_t>(round) % batches.size()];
    const int64_t depth = round == 7 ? 0 : pick({1, 4, 7, 63, 64, 65, 770});
    const int64_t columns = pick({1, 15, 16, 32, 33, 49, 64, 65, 290});
    if (!left.empty() || pick(0, 4) > 0) left.push_back(pick({1, 2, 3, 5, 6, 7, 13, 31, 32, 33, 65}));
    left.push_back(depth);
    right.push_back(depth);
    if (right.size() > 1 || pick(0, 6) > 0) right.push_back(columns);
    const auto [from, of] = std::pair{any_bytes(), any_bytes()};
    const Shape each = right.size() > 1 && pick(0, 1) == 0 ? Shape{columns} : Shape();
    const EdgePtr a = input(bytes(left, from), pick(0, 1) == 0);
    const EdgePtr zero = given(bytes({}, from), pick(0, 1) == 0);
    const EdgePtr b = given(bytes(right, of), pick(0, 1) == 0);
    const EdgePtr zeros = given(bytes(each, of), pick(0, 1) == 0);
    if (round % 2 == 0) return expect_only("int8 matmul", {add("MatMulInteger", {a, b, zero, zeros})});
    const Scale to = scale(0.04F, any_bytes());
    expect_only("int8 matmul", {add("QLinearMatMul", {a, scalar_edge(0.03F), zero, b, weights(each, 0.001F, 0.002F),
                                                      zeros, to.factor, to.zero})});
  });
}

TEST_P(Bytes, SumsWithAComputedBiasAndScale) {
  rounds(6, [&](int round) {
    const Convolution layer = any_convolution(round);
    const Node& x = model().add.node("DynamicQuantizeLinear", {input(layer.image)}, {}, 3);
    const EdgePtr filters = Edge::constant(bytes(layer.filters, DType::UInt8));
    const EdgePtr sums =
        add("ConvInteger", {x.output(0), filters, x.output(2), scalar_edge<std::uint8_t>(120)}, layer.attributes);
    Ints each(layer.image.size() - 1, 1);
    each[0] = layer.filters[0];
    const EdgePtr biased = add("Add", {sums, input(noise(each, -9000, 9000, DType::Int32))});
    const EdgePtr factor = add("Mul", {x.output(1), round % 2 == 0 ? scalar_edge(0.01F) : weights(each)});
    expect_tuned("dynamic quantize", {add("Mul", {add("Cast", {biased}, {{"to", int64_t{1}}}), factor})}, 0);
    EXPECT_TRUE(kernels_run().substr(kernels_run().rfind('|', kernels_run().size() - 2)).starts_with("|int8"));
  });
}

TEST_P(Bytes, StayBetweenLayers) {
  rounds(9, [&](int round) {
    const Convolution layer = any_convolution(round);
    const DType dtype = any_bytes();
    const EdgePtr first = convolve(real_input(layer.image, 0x1p-5F, dtype), layer.filters, layer.attributes);
    const EdgePtr x = rounded(add("Clip", {first, scalar_edge(-3.3F), scalar_edge(6.0F)}), scale(0x1p-4F, dtype));
    Ints pointwise(layer.filters.size(), 1);
    pointwise[0] = pointwise[1] = layer.filters[0];
    const EdgePtr sum = add("Add", {rounded(convolve(x, pointwise), scale(0x1p-2F, dtype)), x});
    expect_only("int8", {quantize(add("Relu", {sum}), scale(0.21F, any_bytes()))});
    EXPECT_NE(kernels_run().find("+add+relu+quantize"), std::string::npos);
  });
}

// Inputs and weights are at the ends of their ranges, where the transforms and the sums come nearest to their limits.
TEST_P(Bytes, WinogradIsExact) {
  rounds(5, [&](int round) {
    const auto [channels, filters] =
        std::pair{round == 0 ? 224 : pick({48, 52, 68}), round == 0 ? 32 : pick({32, 47, 65})};
    const auto extreme = [&](const Shape& shape, DType dtype) {
      const Tensor values = bytes(shape, dtype);
      const int flip = dtype == DType::Int8 ? 128 : 0;
      for (size_t i = 0; i < values.size() && round < 3; ++i) {
        TensorView(values).bytes()[i] = static_cast<std::byte>((round > 0 && pick(0, 1) == 0 ? 255 : 0) ^ flip);
      }
      return values;
    };
    const DType dtype = any_bytes();
    const Scale from = scale(0.01F, dtype);
    const Scale to = scale(round == 0 ? 3 : 0.2F, DType::UInt8);
    const EdgePtr x = input(extreme({1 + round % 2, channels, pick(11, 12), pick(14, 15)}, dtype));
    const EdgePtr codes =
        add("QLinearConv",
            {x, from.factor, from.zero, Edge::constant(extreme({filters, channels, 3, 3}, DType::Int8)),
             scalar_edge(0.003F), scalar_edge<std::int8_t>(0), to.factor, to.zero},
            {{"pads", Ints{1, pick(1, 2), 1, 1}}});
    const EdgePtr pixels = add("Transpose", {codes}, {{"perm", Ints{0, 2, 3, 1}}});
    const EdgePtr sum =
        add("Add", {dequantize(pixels, to), real_input(pixels->fact.shape().value(), 0.3F, DType::UInt8)});
    const bool has_kernel = kernels::integer_winograd_kernels(kernels::allowed_features()) != nullptr;
    expect_only(has_kernel ? "int8 winograd" : "int8 conv", {round == 4   ? quantize(sum, to)
                                                             : round == 3 ? codes
                                                                          : pixels});
  });
}

TEST_P(Bytes, ResidualsThatTurnOutToBroadcast) {
  rounds(4, [&](int round) {
    const EdgePtr product = convolve(real_input({1 + round / 2, 5, 4, 3}, 0x1p-5F, DType::UInt8, true), {18, 5, 1, 1});
    const EdgePtr term = real_input({2, 18, 1, 1 + round / 2 * 2}, 0x1p-3F, DType::UInt8, true);
    if (round % 2 == 0) return expect_tuned("int8 conv+add", {add("Relu", {add("Add", {product, term})})}, 0);
    const EdgePtr sum = add("Add", {rounded(product, scale(0x1p-3F, DType::UInt8)), term});
    expect_tuned("int8 conv+add", {quantize(sum, scale(0.3F, DType::UInt8))}, 0);
  });
}

// The product passes its input on, so the sum meets every pair of bytes.
TEST_P(Bytes, ResidualsRoundAsAddDoesForEveryPair) {
  for (int round = 0; round < 8; ++round) {
    start();
    Tensor a(DType::UInt8, {256 * 256, 1});
    Tensor b(DType::UInt8, a.shape());
    for (size_t i = 0; i < a.size(); ++i) {
      a.data<std::uint8_t>()[i] = static_cast<std::uint8_t>(i);
      b.data<std::uint8_t>()[i] = static_cast<std::uint8_t>(i >> 8U);
    }
    const Tensor factors = round == 0 ? Tensor::from({3}, Floats{0.1F, 0.1F, 0.2F}) : noise({3}, 0.02F, 0.1F);
    const Scale own = scale(factors.data<float>()[0], DType::UInt8);
    const EdgePtr one = add("DequantizeLinear", {weights({1, 1}, 1, 1.5F, DType::Int8), scalar_edge(1.0F)});
    const EdgePtr product = rounded(add("MatMul", {dequantize(input(a), own), one}), own);
    const EdgePtr sum = add("Add", {product, dequantize(input(b), scale(factors.data<float>()[1], DType::UInt8))});
    expect_only("int8 matmul+add", {quantize(sum, scale(factors.data<float>()[2], DType::UInt8))});
  }
}

TEST_P(Bytes, Arithmetic) {
  for (int round = 0; round < 18; ++round) {
    start();
    const int64_t count = pick({1, 7, 16, 63, 64, 200});
    const EdgePtr a = real_input({3, count}, 0.013F, any_bytes());
    const bool is_constant = round % 5 == 0 && round % 3 != 1;
    const EdgePtr b = is_constant ? weights({3, pick({1, count})})
                                  : real_input({pick({1, 3}), pick({1, count, count})}, 0.021F, any_bytes());
    const EdgePtr y =
        add(std::array{"Add", "Sub", "Mul"}[round % 3], round % 4 == 0 ? std::vector{b, a} : std::vector{a, b});
    expect_only(round % 3 == 2 ? "int8 mul" : "int8 add",
                {quantize(round % 2 == 0 ? add("Relu", {y}) : y, scale(0.026F, any_bytes()))});
  }
}

TEST_P(Bytes, FunctionsOfOneByteAreOneTable) {
  for (const DType dtype : {DType::UInt8, DType::Int8}) {
    start();
    const EdgePtr x = real_input({1001}, 0.04F, dtype);
    const EdgePtr gate = rounded(add("Sigmoid", {add("Mul", {x, scalar_edge(1.7F)})}), scale(0.005F, dtype));
    expect_only("int8 table", {quantize(add("Mul", {x, gate}), scale(0.03F, any_bytes()))});
    EXPECT_EQ(kernels_run(), "|int8 table|");
  }
}

TEST_P(Bytes, Pools) {
  for (int round = 0; round < 24; ++round) {
    start();
    const DType dtype = any_bytes();
    const Scale same = scale(0x1p-4F, dtype);
    const int64_t channels = pick({8, 17, 32, 70});
    const EdgePtr image = convolve(real_input({2, 3, pick(4, 7), pick(4, 9)}, 0x1p-5F, dtype), {channels, 3, 1, 1});
    const EdgePtr codes = quantize(image, same);
    Attributes window{{"kernel_shape", pick_list(2, 2, 4)},
                      {"strides", pick_list(2, 1, 2)},
                      {"pads", pick_list(4, 0, 1)},
                      {"ceil_mode", pick(0, 1)}};
    if (round % 4 == 0) {
      expect_only("int8 max pool", {add("MaxPool", {codes}, window)});
    } else if (round % 4 == 1) {
      expect_only("int8 max pool", {quantize(add("MaxPool", {dequantize(codes, same)}, window), same)});
    } else {
      window.set("count_include_pad", pick(0, 1));
      const EdgePtr real = dequantize(codes, same);
      const EdgePtr mean = round % 4 == 2 ? add("AveragePool", {real}, window) : add("GlobalAveragePool", {real});
      expect_only("int8 average pool", {quantize(mean, scale(0x1p-5F, any_bytes()))});
    }
  }
}

TEST_P(Bytes, MeansOfRows) {
  for (const int64_t width : {1, 9, 32, 70}) {
    start();
    const EdgePtr mean = add("GlobalAveragePool", {real_input({2, 37, 2, width}, 0x1p-4F, any_bytes())});
    expect_only("int8 mean", {quantize(mean, scale(0x1p-5F, any_bytes()))});
  }
}

TEST_P(Bytes, WideIntegersAreDequantized) {
  start();
  expect_tuned("dequantize",
               {add("DequantizeLinear", {input(noise({3, 37}, -2e9F, 2e9F, DType::Int32)), weights({37})})}, 0);
}

TEST_P(Bytes, PassThroughMovements) {
  start();
  const Scale same = scale(0x1p-4F, DType::UInt8);
  const EdgePtr x = rounded(convolve(real_input({2, 3, 5, 4}, 0x1p-5F, DType::UInt8), {12, 3, 1, 1}), same);
  const Node& halves = model().add.node("Split", {x, integers_edge({4, 8})}, {{"axis", int64_t{1}}}, 2);
  const EdgePtr other = rounded(convolve(rounded(halves.output(0), same), {5, 4, 1, 1}), scale(0x1p-3F, DType::UInt8));
  const EdgePtr joined = rounded(add("Concat", {other, rounded(halves.output(1), same)}, {{"axis", int64_t{1}}}), same);
  expect_only("int8 table", {quantize(add("Flatten", {joined}), same)});
}

TEST_P(Bytes, ProductsOfTwoActivations) {
  rounds(2, [&](int /*round*/) {
    const EdgePtr scores =
        add("MatMul", {real_input({3, 9, 20}, 0x1p-5F, any_bytes()), real_input({3, 20, 33}, 0x1p-4F, any_bytes())});
    expect_only("int8 matmul", {quantize(scores, scale(2, any_bytes()))});
  });
}

TEST_P(Bytes, ConversionsWithAnyParameters) {
  for (int round = 0; round < 40; ++round) {
    start();
    const DType dtype = std::array{DType::UInt8, DType::Int8, DType::UInt16, DType::Int16}[round % 4];
    const Ints sizes{pick(1, 3), pick({2, 5, 37}), pick({1, 3, 70})};
    const int64_t axis = pick(0, 2);
    const int64_t block = round % 5 == 0 ? pick({2, 16}) : 0;
    Ints each = block > 0 ? sizes : round % 5 == 1 ? Ints() : Ints{sizes[axis]};
    if (block > 0) each[axis] = ceil_divide(sizes[axis], block);
    Tensor reals = noise(sizes, -300, 300);
    reals.data<float>()[0] = std::array{std::nanf(""), HUGE_VALF, -HUGE_VALF, 1e20F, 0.0F}[pick(0, 4)];
    const std::vector terms{input(noise(each, 0.003F, 2)), input(noise(each, 0, 100, dtype))};
    const Attributes attributes{{"axis", axis}, {"block_size", block}};
    const EdgePtr codes = add("QuantizeLinear", {input(reals), terms[0], terms[1]}, attributes);
    expect_tuned("dequantize",
                 {codes, add("DequantizeLinear", {codes, terms[0], round % 3 == 0 ? nullptr : terms[1]}, attributes)},
                 0);
  }
}

TEST_P(Bytes, DynamicQuantizationAlone) {
  for (const int64_t count : {0, 1, 15, 64, 1000}) {
    start();
    expect_tuned("dynamic quantize", model().add.node("DynamicQuantizeLinear", {input({count})}, {}, 3).outputs(), 0);
  }
}

}  // namespace
}  // namespace ferrule::testing
