// Operators that became standard later, or that are a standard one under other conventions.
#include "ops/contrib/expansion.h"
#include "ops/families.h"

namespace ferrule::contrib {
namespace {

EdgePtr as_list(const Expansion& add, const EdgePtr& x) {
  return add.reshape(add.cast(x, DType::Int64), {-1});
}

void expand_dims(Node& node) {
  const Expansion add(node);
  add.finish({add("Unsqueeze", {add.input(0), as_list(add, add.input(1))})});
}

void gather_nd(Node& node) {
  const Expansion add(node);
  add.finish({add("GatherND", {add.input(0), add.cast(add.input(1), DType::Int64)})});
}

void grid_sample(Node& node) {
  constexpr int64_t kOpsetOfTheseModes = 16;
  const Expansion add(node);
  const Attributes attributes = add.attributes({"align_corners", "mode", "padding_mode"});
  add.finish({Builder(node, kOpsetOfTheseModes)("GridSample", node.inputs(), attributes)});
}

void pad(Node& node) {
  const Expansion add(node);
  const EdgePtr pads = as_list(add, add.input(1));
  add.finish({add("Pad", {add.input(0), pads, add.as_scalar(add.input(2))}, add.attributes({"mode"}))});
}

void range(Node& node) {
  const Expansion add(node);
  const EdgePtr delta = add.input(2) ? add.as_scalar(add.input(2)) : add.cast_like(scalar_edge(1), add.input(0));
  add.finish({add("Range", {add.as_scalar(add.input(0)), add.as_scalar(add.input(1)), delta})});
}

void identity(Node& node) {
  const Expansion add(node);
  add.finish({add("Identity", {add.input(0)})});
}

void trilu(Node& node) {
  const Expansion add(node);
  add.finish({add("Trilu", {add.input(0), add.as_scalar(add.input(1))}, add.attributes({"upper"}))});
}

void unique(Node& node) {
  const Expansion add(node);
  const Node& standard = add.node("Unique", {add.input(0)}, {{"sorted", int64_t{0}}}, 4);
  add.finish({standard.output(0), standard.output(2), standard.output(3)});
}

// Padding a transposed convolution only crops its result.
void transposed_convolution(Node& node) {
  const Expansion add(node);
  const Attributes geometry =
      add.attributes({"auto_pad", "dilations", "group", "kernel_shape", "output_padding", "strides"});
  const EdgePtr y = add("ConvTranspose", {add.input(0), add.input(1), add.input(3)}, geometry);
  if (!add.input(2) || node.attributes.get<std::string>("auto_pad") != "NOTSET") return add.finish({y});
  const EdgePtr rank = add("Size", {add("Shape", {y})});
  const EdgePtr axes = add("Range", {scalar_edge(int64_t{2}), rank, scalar_edge(int64_t{1})});
  add.finish({add("Pad", {y, add("Neg", {add.input(2)}), nullptr, axes})});
}

}  // namespace

OperatorFamily alias_operators() {
  return {
      expanded("ConvTransposeWithDynamicPads", transposed_convolution, {2, 4}, {},
               {"auto_pad:NOTSET|VALID|SAME_UPPER|SAME_LOWER dilations:ints group:int=1 kernel_shape:ints",
                "output_padding:ints strides:ints"}),
      expanded("ExpandDims", expand_dims, {2}),
      expanded("GatherND", gather_nd, {2}),
      expanded("GridSample", grid_sample, {2}, {},
               {"align_corners:flag=0 mode:bilinear|nearest|bicubic padding_mode:zeros|border|reflection"}),
      expanded("Pad", pad, {2, 3}, {}, {"mode:constant|reflect|edge"}),
      expanded("Range", range, {2, 3}),
      expanded("SampleOp", identity),
      expanded("Trilu", trilu, {1, 2}, {}, {"upper:flag=1"}),
      expanded("Unique", unique, {}, {1, 3}),
  };
}

}  // namespace ferrule::contrib
