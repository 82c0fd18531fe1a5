// Matrix products and an LSTM whose weights are bytes.
#include "ops/contrib/expansion.h"
#include "ops/families.h"
#include "ops/shared_attributes.h"

namespace ferrule::contrib {
namespace {

void dynamic_quantize_matmul(Node& node) {
  enum Input : size_t { kA, kB, kBScale, kBZero, kBias };
  const Expansion add(node);
  const Node& a = add.node("DynamicQuantizeLinear", {add.input(kA)}, {}, 3);
  const EdgePtr scale = add("Mul", {a.output(1), add.input(kBScale)});
  add.finish(
      {add.integer_product(a.output(0), add.input(kB), a.output(2), add.input(kBZero), scale, add.input(kBias))});
}

void matmul_integer_to_float(Node& node) {
  enum Input : size_t { kA, kB, kAScale, kBScale, kAZero, kBZero, kBias };
  const Expansion add(node);
  const EdgePtr scale = add("Mul", {add.input(kAScale), add.input(kBScale)});
  add.finish({add.integer_product(add.input(kA), add.input(kB), add.input(kAZero), add.input(kBZero), scale,
                                  add.input(kBias))});
}

// The bias is an integer in the product's own units. Without an output scale the result stays in floats.
void quantized_gemm(Node& node) {
  enum Input : size_t { kA, kAScale, kAZero, kB, kBScale, kBZero, kBias, kYScale, kYZero };
  const Expansion add(node);
  const auto operand = [&](Input index, std::string_view transposed) {
    if (!node.attributes.flag(transposed)) return add.input(index);
    return add("Transpose", {add.input(index)}, {{"perm", Ints{1, 0}}});
  };
  const EdgePtr scale =
      add.scaled(add("Mul", {add.input(kAScale), add.input(kBScale)}), node.attributes.get<float>("alpha"));
  const EdgePtr bias = add.input(kBias) ? add("Mul", {add.cast_like(add.input(kBias), scale), scale}) : nullptr;
  const EdgePtr a = operand(kA, "transA");
  const EdgePtr y = add.integer_product(a, operand(kB, "transB"), add.input(kAZero), add.input(kBZero), scale, bias);
  if (!add.input(kYScale)) return add.finish({y});
  add.finish({add("QuantizeLinear", {y, add.as_scalar(add.input(kYScale)), add.as_scalar(add.required(kYZero))})});
}

// The input is rounded to bytes, as in ONNX Runtime. That also rounds the hidden state at each step, in groups of rows
// that depend on its thread count. Here the state keeps its precision.
void dynamic_quantize_lstm(Node& node) {
  enum Input : size_t { kX, kWeights, kRecurrence, kWeightScale = 8, kRecurrenceScale = 10 };
  const Expansion add(node);
  // They come transposed, with a scale and a zero point for each direction, or for each direction and column.
  const auto weights = [&](Input index, Input scale) {
    const auto per_row = [&](size_t at) { return add.reshape(add.cast(add.required(at), DType::Float32), {0, -1, 1}); };
    const EdgePtr bytes = add("Transpose", {add.input(index)}, {{"perm", Ints{0, 2, 1}}});
    return add("Mul", {add("Sub", {add.cast(bytes, DType::Float32), per_row(scale + 1)}), per_row(scale)});
  };
  std::vector inputs = node.inputs();
  inputs.resize(kWeightScale);
  inputs[kX] = add("DequantizeLinear", add.node("DynamicQuantizeLinear", {add.input(kX)}, {}, 3).outputs());
  inputs[kWeights] = weights(kWeights, kWeightScale);
  inputs[kRecurrence] = weights(kRecurrence, kRecurrenceScale);
  const Attributes attributes = add.attributes(
      {"activation_alpha", "activation_beta", "activations", "clip", "direction", "hidden_size", "input_forget"});
  add.finish(std::vector(add.node("LSTM", inputs, attributes, 3).outputs()));
}

}  // namespace

OperatorFamily integer_product_operators() {
  return {
      expanded("DynamicQuantizeLSTM", dynamic_quantize_lstm, {3, 12}, {0, 3},
               {kRecurrentAttributes, "input_forget:flag=0"}),
      expanded("DynamicQuantizeMatMul", dynamic_quantize_matmul, {3, 5}),
      expanded("MatMulIntegerToFloat", matmul_integer_to_float, {4, 7}),
      expanded("QGemm", quantized_gemm, {6, 9}, {}, {"alpha:float=1 transA:flag=0 transB:flag=0"}),
  };
}

}  // namespace ferrule::contrib
