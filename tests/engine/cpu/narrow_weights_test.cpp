// Weights of 16, 8 and 4 bits that reach a product as the model stores them.
#include "engine/cpu/tuned_test.h"

namespace ferrule::testing {
namespace {

class NarrowProducts : public TunedTest {
 protected:
  EdgePtr widened(const Shape& shape, DType dtype) {
    return add("Cast", {weights(shape, -1, 1, dtype)}, {{"to", static_cast<int64_t>(DType::Float32)}});
  }
};
ON_EVERY_ISA(NarrowProducts);

TEST_P(NarrowProducts, GemmWithTransposedHalves) {
  for (const int64_t rows : {2, 9}) {
    start();
    const EdgePtr product = add("Gemm", {input({rows, 410}), widened({165, 410}, DType::Float16), weights({165})},
                                {{"transB", int64_t{1}}});
    expect_tuned("matmul+relu", {add("Relu", {product})});
  }
}

TEST_P(NarrowProducts, ConvolutionsWithHalves) {
  for (const auto& [groups, side] : {std::pair<int64_t, int64_t>{1, 3}, {2, 1}}) {
    start();
    const EdgePtr filters = widened({150, 50, 3, 3}, groups == 1 ? DType::Float16 : DType::BFloat16);
    expect_tuned("conv",
                 {add("Conv", {input({1, 50 * groups, side, 3}), filters}, {{"group", groups}, {"pads", Ints(4, 1)}})});
  }
}

TEST_P(NarrowProducts, DequantisedBlocksInEitherOrder) {
  for (int round = 0; round < 16; ++round) {
    start();
    const DType dtype = std::array{DType::Int4, DType::UInt4, DType::Int8, DType::UInt8}[round % 4];
    const float high = round % 4 < 2 ? 15 : 255;
    const float low = round % 2 == 0 ? -(high + 1) / 2 : 0;
    const bool is_transposed = round / 4 % 2 == 1;
    // A depth of 40 leaves a last block that is not whole.
    const auto [depth, columns, block] = std::tuple{pick({40, 64}), pick({5, 17, 70}), pick({16, 32})};
    const auto shape = [&, columns = columns](int64_t rows) {
      return is_transposed ? Shape{columns, rows} : Shape{rows, columns};
    };
    const Shape blocks = shape(ceil_divide(depth, block));
    EdgePtr matrix = add("DequantizeLinear",
                         {weights(shape(depth), low, low + high, dtype), weights(blocks),
                          round < 8 ? nullptr : weights(blocks, low, low + high, dtype)},
                         {{"axis", int64_t{is_transposed ? 1 : 0}}, {"block_size", block}});
    if (is_transposed) matrix = add("Transpose", {matrix});
    expect_tuned("n-bit matmul", {add("MatMul", {input({pick({1, 2, 9}), depth}), matrix})}, 1e-5);
  }
}

TEST_P(NarrowProducts, BytesWithAScaleForEachColumn) {
  start();
  const EdgePtr matrix = add("DequantizeLinear", {weights({264, 250}, -128, 127, DType::Int8), weights({250})});
  expect_tuned("n-bit matmul", {add("MatMul", {input({3, 264}), matrix})}, 1e-5);
}

TEST_P(NarrowProducts, ATableIsLookedUpBeforeItIsDequantised) {
  start();
  const EdgePtr table = add("DequantizeLinear",
                            {weights({30, 16}, 0, 255, DType::UInt8), scalar_edge(0.5F), scalar_edge<std::uint8_t>(9)});
  expect_tuned("gather|dequantize", {add("Gather", {table, input(Tensor::from<int64_t>({3}, {29, 0, -2}))})}, 0);
}

}  // namespace
}  // namespace ferrule::testing
