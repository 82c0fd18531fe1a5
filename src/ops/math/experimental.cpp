// Experimental operators that ONNX dropped with opset 10. Models from Core ML and Caffe converters still have them.
#include "ops/builder.h"
#include "ops/families.h"

namespace ferrule {
namespace {

EdgePtr like_input(Node& node, const Tensor& numbers) {
  return Builder(node)("CastLike", {Edge::constant(numbers), node.input(0)});
}

EdgePtr with_attribute(Node& node, std::string_view op_type, const EdgePtr& x, std::string_view name) {
  return Builder(node)(op_type, {x, like_input(node, Tensor::scalar(node.attributes.get<float>(name)))});
}

void expand_scale(Node& node) {
  replace_edge(node.output(), with_attribute(node, "Mul", node.input(0), "scale"));
}

void expand_affine(Node& node) {
  const EdgePtr scaled = with_attribute(node, "Mul", node.input(0), "alpha");
  replace_edge(node.output(), with_attribute(node, "Add", scaled, "beta"));
}

void expand_image_scaler(Node& node) {
  EdgePtr result = with_attribute(node, "Mul", node.input(0), "scale");
  if (const Floats bias = node.attributes.reals("bias"); !bias.empty()) {
    result = Builder(node)("Add", {result, like_input(node, Tensor::from({std::ssize(bias), 1, 1}, bias))});
  }
  replace_edge(node.output(), result);
}

// alpha * activation(beta * x)
void expand_scaled(Node& node, std::string_view activation) {
  const EdgePtr activated = Builder(node)(activation, {with_attribute(node, "Mul", node.input(0), "beta")});
  replace_edge(node.output(), with_attribute(node, "Mul", activated, "alpha"));
}

// `border` is left, top, right and bottom. With `scale`, a height and a width, the last two do not count.
void expand_crop(Node& node) {
  const Ints& border = node.attributes.get<Ints>("border");
  const Ints size = node.attributes.integers("scale");
  require(border.size() == 4 && std::ranges::min(border) >= 0, "border must be 4 sizes, found {}", border);
  require(size.empty() || (size.size() == 2 && std::ranges::min(size) >= 0), "scale must be 2 sizes, found {}", size);
  const Ints starts{border[1], border[0]};
  const Ints margins{border[3], border[2]};
  Ints ends;
  for (size_t i = 0; i < 2; ++i) {
    ends.push_back(!size.empty() ? checked_add(starts[i], size[i]) : margins[i] > 0 ? -margins[i] : INT64_MAX);
  }
  replace_edge(node.output(), Builder(node)("Slice", {node.input(0), integers_edge(starts), integers_edge(ends),
                                                      integers_edge({2, 3})}));
}

void expand_dynamic_slice(Node& node) {
  replace_edge(node.output(), Builder(node)("Slice", node.inputs()));
}

}  // namespace

OperatorFamily experimental_operators() {
  return {
      {.name = "Scale", .expand = expand_scale, .attributes = {"scale:float=1"}},
      {.name = "Affine", .expand = expand_affine, .attributes = {"alpha:float=1 beta:float=0"}},
      {.name = "ImageScaler", .expand = expand_image_scaler, .attributes = {"bias:floats scale:float=1"}},
      {.name = "ScaledTanh",
       .expand = [](Node& node) { expand_scaled(node, "Tanh"); },
       .attributes = {"alpha:float=1 beta:float=1"}},
      {.name = "ParametricSoftplus",
       .expand = [](Node& node) { expand_scaled(node, "Softplus"); },
       .attributes = {"alpha:float=1 beta:float=1"}},
      {.name = "Crop", .expand = expand_crop, .attributes = {"border:ints scale:ints"}},
      {.name = "DynamicSlice", .inputs = {3, 4}, .expand = expand_dynamic_slice},
  };
}

}  // namespace ferrule
