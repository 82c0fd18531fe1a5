// Steps that take their operands as they lie: products and convolutions without packed weights, and recurrent layers.
#include "engine/cpu/tuned_test.h"
#include "ops/window.h"

namespace ferrule::testing {
namespace {

using enum DType;

class Unpacked : public TunedTest {
 protected:
  EdgePtr numbers(const Ints& sizes, DType dtype, bool is_dynamic = false) {
    const float bound = types::kFloats.contains(dtype) ? 1 : 2e9F;
    return input(noise(sizes, -bound, bound, dtype), is_dynamic);
  }

  Ints shape(Ints front, size_t rank, int64_t low, int64_t high) {
    for (size_t axis = 0; axis < rank; ++axis) front.push_back(pick(low, high));
    return front;
  }

  Attributes window(size_t rank) {
    return {
        {"strides", pick_list(rank, 1, 3)}, {"dilations", pick_list(rank, 1, 3)}, {"pads", pick_list(2 * rank, 0, 3)}};
  }

  static double tolerance(DType dtype) { return dtype == Float32 ? 2e-6 : dtype == Float64 ? 1e-14 : 0; }
};
ON_EVERY_ISA(Unpacked);

TEST_P(Unpacked, MatMulInEveryType) {
  for (int round = 0; round < 120; ++round) {
    start();
    const DType dtype = std::array{Float32, Float64, Int32, Int64}[round % 4];
    const auto [rows, depth, columns] =
        std::tuple{pick({1, 2, 3, 5, 13, 300}), pick({1, 7, 33, 140}), pick({1, 3, 17, 64, 290})};
    const Ints a = std::array{Ints{depth}, Ints{rows, depth}, Ints{2, 1, rows, depth}}[pick(0, 2)];
    const Ints b = std::array{Ints{depth}, Ints{depth, columns}, Ints{3, depth, columns}}[pick(0, rows < 300 ? 2 : 1)];
    // A lone result may be small by chance, and the tolerance is relative to the largest.
    if (a.size() + b.size() == 2 && types::kFloats.contains(dtype)) continue;
    expect_tuned("batched matmul", {add("MatMul", {numbers(a, dtype), numbers(b, dtype)})}, 4 * tolerance(dtype));
  }
}

TEST_P(Unpacked, GemmInEveryType) {
  for (int round = 0; round < 64; ++round) {
    start();
    const DType dtype = std::array{Float32, Float64, Int32, Int64}[round % 4];
    const auto [rows, depth, columns] = std::tuple{pick({1, 3, 20}), pick({2, 40, 150}), pick({5, 16, 70})};
    const auto [turns_a, turns_b] = std::pair{pick(0, 1), pick(0, 1)};
    const EdgePtr a = numbers(turns_a != 0 ? Ints{depth, rows} : Ints{rows, depth}, dtype, true);
    const EdgePtr b = numbers(turns_b != 0 ? Ints{columns, depth} : Ints{depth, columns}, dtype, true);
    const EdgePtr c = numbers({pick({1, rows}), pick({1, columns})}, dtype, true);
    const Attributes attributes{{"transA", turns_a},
                                {"transB", turns_b},
                                {"alpha", static_cast<float>(pick(1, 2))},
                                {"beta", static_cast<float>(pick(1, 3))}};
    expect_tuned("batched matmul", {add("Gemm", {a, b, c}, attributes)}, tolerance(dtype));
  }
}

TEST_P(Unpacked, EinsumBecomesProducts) {
  const std::map<char, int64_t> sizes{{'b', 3}, {'i', 5}, {'j', 7}, {'k', 4}, {'l', 6}};
  const std::vector<Strings> equations{{"bij", "bjk", "bik"},  {"bijl", "jlk", "kib"}, {"bijl", "kjl", "bik"},
                                       {"bj", "bj", "b"},      {"ijk", "j", "ki"},     {"bi", "ijk", "bj", "bk"},
                                       {"bil", "bijk", "bljk"}};
  for (const Strings& terms : equations) {
    for (int form = 0; form < 3; ++form) {
      start();
      std::vector<EdgePtr> operands;
      std::string text;
      for (const std::string& term : std::span(terms).first(terms.size() - 1)) {
        Ints shape;
        // In the last form, the first operand broadcasts along j.
        for (const char label : term)
          shape.push_back(form == 2 && label == 'j' && operands.empty() ? 1 : sizes.at(label));
        operands.push_back(numbers(shape, Float32, form > 0));
        text += (text.empty() ? "" : ",") + term;
      }
      expect_tuned("batched matmul", {add("Einsum", operands, {{"equation", text + "->" + terms.back()}})});
    }
  }
}

TEST_P(Unpacked, ConvolutionsWithComputedWeights) {
  for (int round = 0; round < 90; ++round) {
    start();
    const DType dtype = round % 5 == 0 ? Float64 : Float32;
    const auto rank = static_cast<size_t>(pick(1, 3));
    const auto [groups, channels, filters] = std::tuple{pick({1, 1, 3}), pick({1, 3, 17}), pick({1, 4, 29})};
    Attributes attributes = round % 6 == 0 ? Attributes() : window(rank);
    attributes.set("group", groups);
    const EdgePtr image =
        numbers(shape({pick(1, 2), groups * channels}, rank, 7, std::array{1500, 50, 9}[rank - 1]), dtype);
    const EdgePtr kernel = numbers(shape({groups * filters, channels}, rank, 1, round % 12 == 0 ? 1 : 3), dtype);
    const EdgePtr bias = round % 2 == 0 ? numbers({groups * filters}, dtype) : nullptr;
    expect_tuned("planar conv", {add("Conv", {image, kernel, bias}, attributes)}, tolerance(dtype));
  }
}

TEST_P(Unpacked, TransposedConvolutionsWithComputedWeights) {
  for (int round = 0; round < 60; ++round) {
    start();
    const DType dtype = round % 5 == 0 ? Float64 : Float32;
    const auto rank = static_cast<size_t>(pick(1, 3));
    const auto [groups, channels, filters] = std::tuple{pick({1, 1, 3}), pick({1, 5}), pick({1, 2, 9})};
    Attributes attributes = window(rank);
    attributes.set("group", groups);
    const EdgePtr image =
        numbers(shape({pick(1, 2), groups * channels}, rank, 7, std::array{3000, 45, 7}[rank - 1]), dtype);
    const EdgePtr kernel = numbers(shape({groups * channels, filters}, rank, 1, 3), dtype);
    const EdgePtr bias = round % 2 == 0 ? numbers({groups * filters}, dtype) : nullptr;
    expect_tuned("planar transposed conv", {add("ConvTranspose", {image, kernel, bias}, attributes)}, tolerance(dtype));
  }
}

TEST_P(Unpacked, FewConstantFiltersTakeVectorsOfPixels) {
  for (const std::string type : {"Conv", "ConvTranspose"}) {
    start();
    Tensor image = noise({1, 3, 60, 50});
    image.data<float>()[77] = std::numeric_limits<float>::infinity();
    image.data<float>()[4000] = std::numeric_limits<float>::quiet_NaN();
    expect_tuned("planar", {add(type, {input(image), weights({3, 3, 3, 3}), weights({3})})});
  }
}

TEST_P(Unpacked, Col2Im) {
  for (int round = 0; round < 20; ++round) {
    start();
    const auto rank = static_cast<size_t>(pick(1, 3));
    const Attributes attributes = window(rank);
    const Ints image = pick_list(rank, 7, rank == 3 ? 9 : 40);
    const Ints block = pick_list(rank, 1, 3);
    const int64_t windows = product(Window(attributes).output_dims(to_dims(image), to_dims(block))).number();
    const DType dtype = round % 2 == 0 ? Float32 : Int32;
    const EdgePtr columns = numbers({2, 3 * Shape(block).element_count(), windows}, dtype);
    expect_tuned("fold", {add("Col2Im", {columns, integers_edge(image), integers_edge(block)}, attributes)},
                 tolerance(dtype));
  }
}

TEST_P(Unpacked, RecurrentLayersInEveryForm) {
  const Strings functions{"Sigmoid",    "Tanh",        "Relu", "Affine",   "LeakyRelu", "ThresholdedRelu",
                          "ScaledTanh", "HardSigmoid", "Elu",  "Softsign", "Softplus"};
  for (int round = 0; round < 66; ++round) {
    start();
    const auto [type, kernel, gates] =
        std::array{std::tuple{"RNN", "rnn", 1}, std::tuple{"GRU", "gru", 3}, std::tuple{"LSTM", "lstm", 4}}[round % 3];
    const std::string direction = std::array{"forward", "reverse", "bidirectional"}[pick(0, 2)];
    const int64_t count = direction == "bidirectional" ? 2 : 1;
    const auto [size, layout, is_fed] = std::tuple{pick({3, 16, 21}), pick(0, 1), pick(0, 1)};
    const auto parameters = [&](const Shape& shape) {
      return is_fed != 0 ? input(noise(shape, -0.3F, 0.3F)) : weights(shape, -0.3F, 0.3F);
    };
    Strings activations;
    while (std::ssize(activations) < count * (round % 3 + 1))
      activations.push_back(functions[(round / 3 + activations.size()) % functions.size()]);
    Attributes attributes{
        {"hidden_size", size}, {"direction", direction}, {"layout", layout}, {"activations", activations}};
    attributes.set("activation_alpha", Floats{0.3F, 0.6F, 0.4F, 0.7F, 0.5F, 0.2F});
    attributes.set("activation_beta", Floats{0.5F, 0.9F, 0.4F, 0.6F, 0.7F, 0.8F});
    if (round % 2 == 0) attributes.set("clip", 0.8F);
    if (gates > 1) attributes.set(gates == 3 ? "linear_before_reset" : "input_forget", pick(0, 1));
    const Shape state = layout != 0 ? Shape{3, count, size} : Shape{count, 3, size};
    std::vector inputs{input(layout != 0 ? Shape{3, 4, 5} : Shape{4, 3, 5}),
                       parameters({count, gates * size, 5}),
                       parameters({count, gates * size, size}),
                       parameters({count, 2 * gates * size}),
                       size == 16 ? nullptr : input(Tensor::from({3}, {4, 0, 2})),
                       input(state)};
    if (gates == 4) inputs.insert(inputs.end(), {input(state), parameters({count, 3 * size})});
    expect_tuned(kernel, model().add.node(type, inputs, attributes, gates == 4 ? 3 : 2).outputs());
  }
}

TEST_P(Unpacked, RecurrentWeightsThatOutgrowTheCache) {
  start();
  constexpr int64_t kSize = 200;
  const std::vector inputs{input({4, 1, 5}), weights({1, 4 * kSize, 5}), weights({1, 4 * kSize, kSize}, -0.1F, 0.1F)};
  expect_tuned("lstm", {add("LSTM", inputs, {{"hidden_size", kSize}})});
}

}  // namespace
}  // namespace ferrule::testing
