#include "base/convert.h"
#include "engine/cpu/tuned_test.h"

namespace ferrule::testing {
namespace {

class Products : public TunedTest {};
ON_EVERY_ISA(Products);

// On both sides of each vector and panel width.
const Ints kWidths{1, 3, 7, 8, 9, 15, 16, 17, 31, 33, 47, 63, 64, 65, 97, 128, 131, 260};

TEST_P(Products, EveryTileShape) {
  for (int64_t rows = 1; rows <= 13; ++rows) {
    for (const int64_t columns : kWidths) {
      start();
      const int64_t depth = pick(1, 9);
      const EdgePtr product = add("MatMul", {input({rows, depth}), weights({depth, columns})});
      expect_tuned("matmul+add+relu",
                   {add("Relu", {add("Add", {add("Add", {product, weights({columns})}), input({rows, columns})})})},
                   1e-5);
    }
  }
}

TEST_P(Products, SeveralBlocksOfDepthAndRows) {
  for (const auto& [rows, depth, columns] :
       {std::tuple{1, 800, 300}, {3, 385, 140}, {175, 770, 19}, {20, 400, 150}, {31, 512, 260}}) {
    start();
    // The residual is an intermediate value, so the product may overwrite it.
    const EdgePtr residual = add("Neg", {input({rows, columns})});
    const EdgePtr product = add("Gemm", {input({rows, depth}), weights({columns, depth}), weights({columns})},
                                {{"transB", int64_t{1}}, {"alpha", 0.25F}, {"beta", 2.0F}});
    expect_tuned("matmul+add+gelu", {add("Gelu", {add("Add", {residual, product})})});
  }
}

// A sum may fall on the other side of a rounding, which is one step of float16.
TEST_P(Products, HalvesGoThroughFloat32) {
  start();
  const EdgePtr x = input(noise({5, 40}, -1, 1, DType::Float16));
  expect_tuned("matmul", {add("MatMul", {x, weights({40, 19}, -1, 1, DType::Float16)})}, 0x1p-10);
}

TEST_P(Products, AResidualMayBroadcastEitherWay) {
  for (const auto& [left, right] :
       {std::pair{Shape{3, 5, 4}, Shape{1, 5, 9}}, {{1, 1, 4}, {2, 5, 9}}, {{2, 5, 4}, {2, 5, 1}}}) {
    start();
    const EdgePtr product = add("MatMul", {input(noise(left), true), weights({4, 9})});
    expect_tuned("matmul+add+tanh", {add("Tanh", {add("Add", {product, input(noise(right), true)})})});
  }
}

TEST_P(Products, BatchedWithBroadcastAndTransposedOperands) {
  for (int round = 0; round < 20; ++round) {
    start();
    const auto [rows, depth, columns] = std::tuple{pick(1, 14), pick(1, 20), pick(kWidths)};
    const EdgePtr right = round % 2 == 0
                              ? input({pick({1, 3}), depth, columns})
                              : add("Transpose", {input({columns, pick({1, 3}), depth})}, {{"perm", Ints{1, 2, 0}}});
    expect_tuned("batched matmul", {add("MatMul", {input({2, pick({1, 3}), rows, depth}), right})}, 1e-5);
  }
}

TEST_P(Products, AttentionWithMasksAndSharedKeys) {
  for (int round = 0; round < 12; ++round) {
    start();
    const auto [queries, keys, size] = std::tuple{pick({1, 7, 150}), pick({1, 9, 70, 400}), pick({4, 17})};
    const int64_t key_heads = pick({1, 3});
    const auto heads = [&](int64_t length, int64_t count, const Ints& perm) {
      return add("Transpose", {input({2, length, count, size})}, {{"perm", perm}});
    };
    EdgePtr scores = add("MatMul", {heads(queries, 3, {0, 2, 1, 3}), heads(keys, key_heads, {0, 2, 3, 1})});
    scores = add("Add", {add("Mul", {scores, scalar_edge(0.5F)}), input({2, 1, pick({1, queries}), keys})});
    const EdgePtr mixed = add("MatMul", {add("Softmax", {scores}), heads(keys, key_heads, {0, 2, 1, 3})});
    expect_tuned("attention", {add("Transpose", {mixed}, {{"perm", Ints{0, 2, 1, 3}}})});
  }
}

TEST_P(Products, AttentionWithAPositionBiasInTwoParts) {
  for (const auto& [height, width] : {std::pair{3, 5}, {1, 9}, {4, 1}, {6, 17}}) {
    start();
    const int64_t keys = int64_t{height} * width;
    const EdgePtr sum = add("Add", {input({6, 7, 1, width}), input({6, 7, height, 1})});
    const EdgePtr scores = add("Add", {add("MatMul", {input({2, 3, 7, 4}), input({2, 3, 4, keys})}),
                                       add("Reshape", {sum, integers_edge({2, 3, 7, keys})})});
    const EdgePtr result = add("MatMul", {add("Softmax", {scores}), input({2, 3, keys, 5})});
    expect_tuned("attention", {result});
    if (height > 1 && width > 1) {
      EXPECT_EQ(kernels_run(), "|attention|");
    }
  }
}

TEST_P(Products, StandardAttentionWithAPastAndGroupedHeads) {
  for (int round = 0; round < 16; ++round) {
    start();
    const auto [queries, past, size] = std::tuple{pick({1, 7, 150}), pick({0, 1, 30}), pick({4, 17})};
    const int64_t key_heads = pick({1, 2, 4});
    const Shape mask{2, pick({1, 4}), pick({1, queries}), past + queries};
    // Half of a boolean mask is false, so some queries see no key.
    const EdgePtr given = round % 2 == 0 ? input(mask) : input(converted(noise(mask, 0, 2, DType::Int32), DType::Bool));
    const Node& attention = model().add.node(
        "Attention",
        {input({2, queries, 4 * size}), input({2, queries, key_heads * size}), input({2, queries, key_heads * 5}),
         round % 3 == 0 ? nullptr : given, input({2, key_heads, past, size}), input({2, key_heads, past, 5})},
        {{"q_num_heads", int64_t{4}}, {"kv_num_heads", key_heads}, {"is_causal", pick(0, 1)}}, 3);
    expect_tuned("attention", attention.outputs());
  }
}

TEST_P(Products, LstmInEachDirectionWithLengths) {
  for (const std::string direction : {"forward", "reverse", "bidirectional"}) {
    for (const int64_t size : {1, 8, 21}) {
      start();
      const int64_t count = direction == "bidirectional" ? 2 : 1;
      const Node& lstm =
          model().add.node("LSTM",
                           {input({4, 3, 5}), weights({count, 4 * size, 5}), weights({count, 4 * size, size}),
                            weights({count, 8 * size}), size == 8 ? nullptr : input(Tensor::from({3}, {4, 1, 2})),
                            input({count, 3, size}), input({count, 3, size})},
                           {{"hidden_size", size}, {"direction", direction}}, 3);
      expect_tuned("lstm", lstm.outputs());
    }
  }
}

TEST_P(Products, GruWithItsResetGateOnEitherSide) {
  for (int round = 0; round < 12; ++round) {
    start();
    const std::string direction = std::array{"forward", "reverse", "bidirectional"}[round % 3];
    const auto [size, count] = std::pair{pick({1, 8, 21}), direction == "bidirectional" ? 2 : 1};
    const Node& gru = model().add.node(
        "GRU",
        {input({4, 3, 5}), weights({count, 3 * size, 5}), weights({count, 3 * size, size}),
         round < 4 ? nullptr : weights({count, 6 * size}), size == 8 ? nullptr : input(Tensor::from({3}, {4, 1, 2})),
         input({count, 3, size})},
        {{"hidden_size", size}, {"direction", direction}, {"linear_before_reset", int64_t{round % 2}}}, 2);
    expect_tuned("gru", gru.outputs());
  }
}

TEST_P(Products, DynamicInt8) {
  for (int round = 0; round < 30; ++round) {
    start();
    const auto [rows, depth, columns] = std::tuple{pick(1, 14), pick({1, 3, 18, 67}), pick(kWidths)};
    const bool is_signed = round % 2 == 0;
    const auto bytes = [&](const Shape& shape) {
      return is_signed ? weights(shape, -128.9F, 127.9F, DType::Int8) : weights(shape, 0, 255.9F, DType::UInt8);
    };
    const Shape parameters = round % 3 == 0 ? Shape() : Shape{columns};
    const Node& quantize = model().add.node("DynamicQuantizeLinear", {input({2, rows, depth})}, {}, 3);
    const EdgePtr sums = add("MatMulInteger", {quantize.output(0), bytes({depth, columns}), quantize.output(2),
                                               round % 4 == 0 ? nullptr : bytes(parameters)});
    const EdgePtr scales = add("Mul", {quantize.output(1), weights(parameters, 0.01F, 0.02F)});
    const EdgePtr real = add("Mul", {add("Cast", {sums}, {{"to", int64_t{1}}}), scales});
    expect_tuned("int8 matmul", {add("Add", {real, weights({columns})})});
  }
}

// Each pair of these products would overflow the 16 bits in which AVX2's byte instruction sums them.
TEST_P(Products, Int8SumsDoNotSaturate) {
  start();
  const EdgePtr a = add("DequantizeLinear", {input(noise({7, 64}, 255, 255.5F, DType::UInt8)), scalar_edge(1.0F)});
  const EdgePtr b = add("DequantizeLinear", {weights({64, 20}, -128.5F, -128, DType::Int8), scalar_edge(1.0F)});
  expect_tuned("int8 matmul", {add("MatMul", {a, b})}, 0);
}

// Without VNNI, sums stay in 16 bits for as long as the ranges allow. With rows and weights at the ends of their ranges
// every bound is reached, and the totals are small enough for float32 to hold them exactly.
TEST_P(Products, Int8SumsAreExactAtTheirBounds) {
  for (int round = 0; round < 60; ++round) {
    start();
    const auto [rows, depth, columns] = std::tuple{pick(7, 20), pick({5, 64, 131, 500}), pick({5, 16, 31, 64, 70})};
    const auto [range, largest] = std::pair{pick({1, 20, 127, 128, 129, 255}), pick({3, 32, 64, 127, 128})};
    const int64_t low = pick(0, 255 - range);
    Tensor a(DType::UInt8, {rows, depth});
    Tensor b(DType::Int8, {depth, columns});
    for (int64_t k = 0; k < depth; ++k) {
      const int64_t size = round % 2 == 0 ? largest : pick(0, largest);
      for (int64_t column = 0; column < columns; ++column) {
        const bool is_positive = column % 3 == 2 ? pick(0, 1) == 1 : column % 3 == 0;
        b.data<std::int8_t>()[k * columns + column] =
            static_cast<std::int8_t>(is_positive ? std::min<int64_t>(size, 127) : -size);
      }
      for (int64_t row = 0; row < rows; ++row) {
        const int64_t above = row < 2 ? row * range : pick(0, range);
        a.data<std::uint8_t>()[row * depth + k] = static_cast<std::uint8_t>(low + above);
      }
    }
    const auto real = [&](const EdgePtr& bytes) { return add("DequantizeLinear", {bytes, scalar_edge(1.0F)}); };
    expect_tuned("int8 matmul", {add("MatMul", {real(input(a)), real(Edge::constant(b))})}, 0);
  }
}

TEST_P(Products, BlocksOfTwoFourAndEightBits) {
  for (int round = 0; round < 60; ++round) {
    start();
    const auto [bits, block, blocks, columns] =
        std::tuple{pick({2, 4, 8}), pick({16, 32, 64}), pick({1, 3, 26}), pick(kWidths)};
    const auto bytes = [&](const Shape& shape) { return weights(shape, 0, 255.9F, DType::UInt8); };
    const EdgePtr zero_points = round % 3 == 0   ? nullptr
                                : round % 3 == 1 ? bytes({columns, ceil_divide(blocks * bits, 8)})
                                                 : weights({columns, blocks}, 0, 15);
    const Node& product = model().add.node(
        "MatMulNBits",
        {input({pick({1, 2, 3, 4, 5, 9}), blocks * block}), bytes({columns, blocks, block * bits / 8}),
         weights({columns, blocks}), zero_points, nullptr, weights({columns})},
        {{"K", blocks * block}, {"N", columns}, {"bits", bits}, {"block_size", block}}, 1, kMicrosoftDomain);
    expect_tuned("n-bit matmul+abs", {add("Abs", {product.output()})}, 1e-5);
  }
}

}  // namespace
}  // namespace ferrule::testing
