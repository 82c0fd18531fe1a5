// The QLinear family. Each is the standard operator of that name between DequantizeLinear and QuantizeLinear.
#include "ops/contrib/expansion.h"
#include "ops/families.h"
#include "ops/shared_attributes.h"

namespace ferrule::contrib {
namespace {

// An input's scale and zero point follow it.
EdgePtr real_input(const Expansion& add, size_t index) {
  return add.dequantize(add.required(index), add.required(index + 1), add.input(index + 2));
}

// `scale` is the index of the output's scale. Without a zero point, the output has the first input's type.
EdgePtr quantize(const Expansion& add, const EdgePtr& y, size_t scale) {
  EdgePtr zero_point = add.as_scalar(add.input(scale + 1));
  if (!zero_point) zero_point = add.cast_like(scalar_edge(int64_t{0}), add.input(0));
  return add("QuantizeLinear", {y, add.as_scalar(add.required(scale)), zero_point});
}

std::string standard_name(const Node& node) {
  return node.op_type.substr(std::string_view("QLinear").size());
}

Attributes window_attributes(const Expansion& add) {
  return add.attributes(
      {"auto_pad", "ceil_mode", "count_include_pad", "dilations", "group", "kernel_shape", "pads", "strides"});
}

// Applies `layer`, which takes and gives channels first.
EdgePtr with_channels_first(const Expansion& add, bool is_channels_last, FunctionRef<EdgePtr(const EdgePtr&)> layer) {
  if (!is_channels_last) return layer(add.input(0));
  return add.move_axis(layer(add.move_axis(add.input(0), -1, 1, "n...c->nc...")), 1, -1, "nc...->n...c");
}

void unary(Node& node) {
  const Expansion add(node);
  add.finish({quantize(add, add(standard_name(node), {real_input(add, 0)}, add.attributes({"alpha"})), 3)});
}

void binary(Node& node) {
  const Expansion add(node);
  add.finish({quantize(add, add(standard_name(node), {real_input(add, 0), real_input(add, 3)}), 6)});
}

void where(Node& node) {
  const Expansion add(node);
  add.finish({quantize(add, add("Where", {add.input(0), real_input(add, 1), real_input(add, 4)}), 7)});
}

void concat(Node& node) {
  const Expansion add(node);
  require(node.inputs().size() % 3 == 2, "expected 2 inputs and then groups of 3, found {}", node.inputs().size());
  std::vector<EdgePtr> parts;
  for (size_t index = 2; index < node.inputs().size(); index += 3) parts.push_back(real_input(add, index));
  add.finish({quantize(add, add("Concat", parts, add.attributes({"axis"})), 0)});
}

void softmax(Node& node) {
  const Expansion add(node);
  // Before opset 13, Softmax covers every axis from `axis` on.
  const bool is_old = node.attributes.get<int64_t>("opset") < 13;
  const Builder of_opset(node, is_old ? 12 : kNewestOpset);
  const Attributes attributes{{"axis", node.attributes.get<int64_t>("axis")}};
  add.finish({quantize(add, of_opset("Softmax", {real_input(add, 0)}, attributes), 3)});
}

void pool(Node& node) {
  const Expansion add(node);
  add.finish({with_channels_first(add, node.attributes.flag("channels_last"), [&](const EdgePtr& x) {
    const EdgePtr real = add.dequantize(x, add.input(1), add.input(2));
    return quantize(add, add(standard_name(node), {real}, window_attributes(add)), 3);
  })});
}

void conv(Node& node) {
  const Expansion add(node);
  add.finish({with_channels_first(add, node.attributes.flag("channels_last"), [&](const EdgePtr& x) {
    std::vector inputs = node.inputs();
    inputs[0] = x;
    return add("QLinearConv", inputs, window_attributes(add));
  })});
}

void channels_last_max_pool(Node& node) {
  const Expansion add(node);
  const auto layer = [&](const EdgePtr& x) { return add("MaxPool", {x}, window_attributes(add)); };
  add.finish({with_channels_first(add, true, layer)});
}

// These two gave old opsets the integer types of 4 and 16 bits.
void conversion(Node& node) {
  const Expansion add(node);
  add.finish({add(node.op_type, node.inputs(), add.attributes({"axis"}))});
}

}  // namespace

OperatorFamily qlinear_operators() {
  return {
      expanded("DequantizeLinear", conversion, {2, 3}, {}, {"axis:int"}),
      expanded("NhwcMaxPool", channels_last_max_pool, {}, {}, {kPoolAttributes, "ceil_mode:flag=0 dilations:ints"}),
      expanded("QLinearAdd", binary, {2, 8}),
      expanded("QLinearAveragePool", pool, {2, 5}, {},
               {kPoolAttributes, "ceil_mode:flag=0 channels_last:flag=0 count_include_pad:flag=0"}),
      expanded("QLinearConcat", concat, {5, kVariadic}, {}, {"axis:int!"}),
      expanded("QLinearConv", conv, {8, 9}, {}, {kConvolutionAttributes, "channels_last:flag=0"}),
      expanded("QLinearGlobalAveragePool", pool, {5}, {}, {"channels_last:flag=0"}),
      expanded("QLinearLeakyRelu", unary, {2, 5}, {}, {"alpha:float=0.01"}),
      expanded("QLinearMul", binary, {2, 8}),
      expanded("QLinearSigmoid", unary, {2, 5}),
      expanded("QLinearSoftmax", softmax, {2, 5}, {}, {"axis:int=-1 opset:int!"}),
      expanded("QLinearWhere", where, {9}),
      expanded("QuantizeLinear", conversion, {2, 3}, {}, {"axis:int"}),
  };
}

}  // namespace ferrule::contrib
