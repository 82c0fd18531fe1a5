// What changed from opset 10 to 20. An operator that only gained types or optional attributes needs no line.
#include <algorithm>

#include "base/convert.h"
#include "wrap/upgrade/old_node.h"

namespace ferrule::wrapping {
namespace {

void axes_to_input(OldNode& node) {
  node.set_input(1, node.take_as_value("axes"));
}

void restate_slice(OldNode& node) {
  size_t input = 1;
  for (const char* attribute : {"starts", "ends", "axes"}) {
    if (node.has(attribute)) node.set_input(input, node.take_as_value(attribute));
    ++input;
  }
}

void restate_top_k(OldNode& node) {
  node.set_input(1, node.add("Reshape", {node.take_as_value("k"), node.add.integers({1})}));
}

// The mask had the input's type.
void restate_dropout_mask(OldNode& node) {
  if (!node.is_read(1)) return;
  const std::string mask = node.detach_output(1);
  node.add_after.node("CastLike", {node.outputs[1], node.input(0)}, {mask});
}

// `nearest` rounded down along axes that grow, and up along those that shrink.
void restate_resize(OldNode& node, bool may_shrink) {
  const std::string asymmetric = "asymmetric";
  std::string picture = node.input(0);
  std::string scales = node.input(1);
  if (node.get("mode").get<std::string>("mode") == "nearest") {
    if (const Fact known = node.fact(1); may_shrink && known.constant) {
      may_shrink = std::ranges::any_of(to_doubles(*known.constant), [](double scale) { return scale < 1; });
    }
    if (may_shrink) {
      const std::string one = node.add.constant(Tensor::scalar(1.0F));
      picture = node.add("Resize", {picture, "", node.add("Min", {scales, one})},
                         {{"coordinate_transformation_mode", asymmetric}, {"nearest_mode", std::string("ceil")}});
      scales = node.add("Max", {scales, one});
    }
    node.set("nearest_mode", std::string("floor"));
  }
  node.set("coordinate_transformation_mode", asymmetric);
  node.inputs = {picture, "", scales};
}

void restate_clip(OldNode& node) {
  node.set_input(1, node.like_input(node.take_as_value("min")));
  node.set_input(2, node.like_input(node.take_as_value("max")));
}

void restate_pad(OldNode& node) {
  node.set_input(1, node.take_as_value("pads"));
  node.set_input(2, node.like_input(node.take_as_value("value")));
}

// A negative index selected nothing, as `depth` still does.
void restate_one_hot(OldNode& node) {
  NodeList& add = node.add;
  const std::string indices = add.cast(node.input(0), DType::Int64);
  const std::string depth = add("Squeeze", {add.cast(node.input(1), DType::Int64)});
  const std::string is_negative = add("Less", {indices, add.constant(Tensor::scalar<int64_t>(0))});
  node.set_input(0, add("CastLike", {add("Where", {is_negative, depth, indices}), node.input(0)}));
}

// `scales` had to be an empty tensor beside `sizes`, and must now be left out.
void restate_sized_resize(OldNode& node) {
  if (!node.input(3).empty()) {
    if (node.fact(3).shape() == Shape{0}) {
      node.inputs.resize(3);
    } else {
      node.inputs[2].clear();
    }
  }
  const char* const coordinates = "coordinate_transformation_mode";
  if (node.get(coordinates).text(coordinates, "") != "tf_half_pixel_for_nn") return;
  // These coordinates are half a pixel above half_pixel's, for which another rounding can make up.
  const std::string rounding = node.get("nearest_mode").get<std::string>("nearest_mode");
  if (node.get("mode").get<std::string>("mode") != "nearest" ||
      (rounding != "floor" && rounding != "round_prefer_floor")) {
    unsupported("tf_half_pixel_for_nn has a later form only for the mode nearest, rounded down");
  }
  node.set(coordinates, std::string("half_pixel"));
  node.set("nearest_mode", std::string(rounding == "floor" ? "round_prefer_ceil" : "ceil"));
}

// It worked on all the axes from `axis` on, taken as one.
void restate_softmax(OldNode& node) {
  const int64_t axis = node.get("axis").get<int64_t>("axis");
  node.set("axis", int64_t{-1});
  if (axis == -1 || node.fact(0).has_rank(static_cast<size_t>(axis) + 1)) return;
  const std::string shape = node.add("Shape", {node.input(0)});
  node.set_input(0, node.add("Flatten", {node.input(0)}, {{"axis", axis}}));
  const std::string result = node.detach_output(0);
  node.add_after.node("Reshape", {node.outputs[0], shape}, {result}, {{"allowzero", int64_t{1}}});
}

// It took integers too.
void restate_erf(OldNode& node) {
  const std::string input = node.input(0);
  if (!types::kIntegers.contains(node.fact(0).dtype)) return;
  node.set_input(0, node.add.cast(input, DType::Float32));
  const std::string result = node.detach_output(0);
  node.add_after.node("CastLike", {node.outputs[0], input}, {result});
}

// Asking for statistics meant training.
void restate_batch_normalization(OldNode& node) {
  if (node.is_read(3) || node.is_read(4)) unsupported("later opsets do not give saved_mean and saved_var");
  const bool trains = node.outputs.size() > 1 && std::any_of(node.outputs.begin() + 1, node.outputs.end(),
                                                             [](auto& name) { return !name.empty(); });
  node.outputs.resize(trains ? 3 : 1);
  if (trains) node.set("training_mode", int64_t{1});
}

// ONNX Runtime's own form gave the scale's type, whatever the input's.
void restate_layer_normalization(OldNode& node) {
  const DType dtype = node.fact(0).dtype;
  if (dtype != DType::Undefined && dtype == node.fact(1).dtype) return;
  node.set_input(0, node.add("CastLike", {node.input(0), node.input(1)}));
}

void restate_even_split(OldNode& node) {
  if (!node.input(1).empty()) return;
  node.inputs.resize(1);
  node.set("num_outputs", std::ssize(node.outputs));
}

void restate_dft(OldNode& node) {
  node.set_input(2, node.has("axis") ? node.take_as_value("axis")
                                     : node.add.constant(Tensor::scalar(node.get("axis").get<int64_t>("axis"))));
}

// bilinear and bicubic became linear and cubic.
void restate_grid_sample(OldNode& node) {
  const std::string mode = node.get("mode").get<std::string>("mode");
  if (mode.starts_with("bi")) node.set("mode", mode.substr(2));
}

constexpr Change kChanges[] = {
    {10, "Dropout", restate_dropout_mask},
    {10, "Slice", restate_slice},
    {10, "TopK", restate_top_k},
    {11, "Clip", restate_clip},
    {11, "OneHot", restate_one_hot},
    {11, "Pad", restate_pad},
    {11, "Resize", [](OldNode& node) { restate_resize(node, true); }},
    {11, "Upsample",
     [](OldNode& node) {
       node.op_type = "Resize";
       restate_resize(node, false);
     }},
    {11, "Scatter", [](OldNode& node) { node.op_type = "ScatterElements"; }},
    {12, "Dropout", [](OldNode& node) { node.set_input(1, node.take_as_value("ratio")); }},
    {13, "Erf", restate_erf},
    {13, "Hardmax LogSoftmax Softmax", restate_softmax},
    {13, "ReduceSum Squeeze Unsqueeze", axes_to_input},
    {13, "Resize", restate_sized_resize},
    {13, "Split", [](OldNode& node) { node.set_input(1, node.take_as_value("split")); }},
    {14, "BatchNormalization", restate_batch_normalization},
    {16, "RoiAlign",
     [](OldNode& node) { node.set("coordinate_transformation_mode", std::string("output_half_pixel")); }},
    {17, "LayerNormalization", restate_layer_normalization},
    {18, "ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd ReduceSumSquare",
     axes_to_input},
    {18, "Split", restate_even_split},
    {20, "DFT", restate_dft},
    {20, "GridSample", restate_grid_sample},
};

}  // namespace

std::span<const Change> later_changes() {
  return kChanges;
}

}  // namespace ferrule::wrapping
