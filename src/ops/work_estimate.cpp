#include "ops/work_estimate.h"

#include <algorithm>
#include <cmath>

#include "graph/query.h"

namespace ferrule {
namespace {

// The operators that pass over their inputs and outputs a few times at most, besides Reduce*.
constexpr std::string_view kLinear =
    " Abs Acos Acosh Add AffineGrid And ArgMax ArgMin Asin Asinh Atan Atanh BatchNormalization BitCast BitShift"
    " BitwiseAnd BitwiseNot BitwiseOr BitwiseXor BlackmanWindow Cast CastLike Ceil Celu CenterCropPad Clip Compress"
    " Concat ConstantOfShape Cos Cosh CumProd CumSum DepthToSpace DequantizeLinear DequantizePacked Div Dropout"
    " DynamicQuantizeLinear Elu Equal Erf Exp Expand Expm1 EyeLike Flatten Floor Gather GatherElements GatherND GeGLU"
    " Gelu GlobalAveragePool GlobalLpPool GlobalMaxPool Greater GreaterOrEqual GroupNormalization HammingWindow"
    " HannWindow HardSigmoid HardSwish Hardmax Identity InstanceNormalization IsInf IsNaN LayerNormalization LeakyRelu"
    " Less LessOrEqual Log Log1p LogSoftmax LpNormalization MeanVarianceNormalization MelWeightMatrix Mish Mod Mul Neg"
    " NonZero Not OneHot Or PRelu Pack Pad Pow QuantizeLinear RMSNormalization Range Reciprocal Relu Reshape"
    " ReverseSequence RotaryEmbedding Round Scatter ScatterElements ScatterND Selu Shape Shrink Sigmoid Sign Sin Sinh"
    " Size Slice Softmax Softplus Softsign SpaceToDepth Split Sqrt Squeeze StringConcat Sub SwiGLU Swish Tan Tanh"
    " TensorScatter ThresholdedRelu Tile Transpose Trilu Unpack Unsqueeze Where Xor ";

// A product's inner loop is vectorised.
constexpr double kMultiplyAdd = 1.0 / 8;

// An empty axis counts as 1, since a kernel may still loop over the others.
double positions_of(const Shape& shape) {
  double count = 1;
  for (const int64_t size : shape) count *= static_cast<double>(std::max<int64_t>(size, 1));
  return count;
}

Shape shape_of(const EdgePtr& edge) {
  const std::optional<Shape> shape = edge->fact.shape();
  require(shape.has_value(), "the shape of {} is not known", quote(edge->name));
  return *shape;
}

double positions_of(const EdgePtr& edge) {
  return edge ? positions_of(shape_of(edge)) : 0;
}

double output_positions(const Node& node, const EdgePtr& output) {
  if (output->fact.shape() || !is_one_of(node, {"Compress", "NonZero", "Unique"})) return positions_of(output);
  const size_t rank = node.is("NonZero") ? shape_of(node.input(0)).rank() : 1;
  return positions_of(node.input(0)) * static_cast<double>(std::max<size_t>(rank, 1));
}

// The elements of each slice along the first axis, such as one filter of a convolution's weights.
double slice_positions(const EdgePtr& edge) {
  const Shape shape = shape_of(edge);
  return shape.rank() > 0 ? positions_of(shape) / static_cast<double>(std::max<int64_t>(shape[0], 1)) : 1;
}

// Axes are resized one by one, so a result in between may be larger than both ends.
double resize_work(const Node& node) {
  constexpr double kTapsOfAllAxes = 16;
  const Shape from = shape_of(node.input(0));
  const Shape to = shape_of(node.output());
  double largest = kTapsOfAllAxes;
  for (size_t axis = 0; axis < std::min(from.rank(), to.rank()); ++axis) {
    largest *= static_cast<double>(std::max<int64_t>({from[axis], to[axis], 1}));
  }
  return largest;
}

// What the kernel does besides reading its inputs and writing its outputs.
std::optional<double> inner_work(const Node& node, double outputs) {
  if (!node.domain.empty()) return std::nullopt;
  if (node.op_type.starts_with("Reduce") || kLinear.find(" " + node.op_type + " ") != std::string_view::npos) return 0;
  if (is_one_of(node, {"Max", "Mean", "Min", "Sum"})) return outputs * static_cast<double>(node.inputs().size());
  if (is_one_of(node, {"TopK", "Unique"})) return positions_of(node.input(0)) * std::log2(positions_of(node.input(0)));
  if (is_one_of(node, {"Resize", "Upsample"})) return resize_work(node);
  if (node.is("GridSample")) return outputs * std::pow(4.0, static_cast<double>(shape_of(node.output()).rank()) - 2);
  if (is_one_of(node, {"Conv", "ConvInteger"})) return outputs * slice_positions(node.input(1)) * kMultiplyAdd;
  if (node.is("ConvTranspose")) return positions_of(node.input(0)) * slice_positions(node.input(1));
  if (is_one_of(node, {"MatMul", "MatMulInteger"})) {
    const Shape left = shape_of(node.input(0));
    return outputs * static_cast<double>(left.rank() > 0 ? left[left.rank() - 1] : 1) * kMultiplyAdd;
  }
  // The sizes are m * k, k * n and m * n, however the operands are transposed.
  if (node.is("Gemm")) {
    return std::sqrt(positions_of(node.input(0)) * positions_of(node.input(1)) * outputs) * kMultiplyAdd;
  }
  double product = 1;
  if (is_one_of(node, {"AveragePool", "LpPool", "MaxPool"})) {
    for (const int64_t size : node.attributes.integers("kernel_shape")) product *= static_cast<double>(size);
    return outputs * product;
  }
  if (!node.is("Einsum")) return std::nullopt;
  for (const EdgePtr& input : node.inputs()) product *= positions_of(input);
  return product;
}

// No string that a node of kLinear gives is longer.
double longest_output_string(const Node& node) {
  constexpr size_t kLongestNumber = 32;
  size_t longest = kLongestNumber;
  for (const EdgePtr& input : node.inputs()) {
    if (!input || input->fact.dtype != DType::String) continue;
    for (const std::string& text : TensorView(*input->constant()).span<std::string>()) {
      longest = std::max(longest, text.size());
    }
  }
  return static_cast<double>(longest) * (node.is("StringConcat") ? 2 : 1);
}

}  // namespace

std::optional<double> estimate_work(const Node& node) {
  double outputs = 0;
  for (const EdgePtr& output : node.outputs()) outputs += output_positions(node, output);
  const std::optional<double> inner = inner_work(node, outputs);
  if (!inner) return std::nullopt;
  // These read only what they give.
  const size_t first_read = is_one_of(node, {"Gather", "GatherElements", "GatherND", "Slice"}) ? 1 : 0;
  double inputs = 0;
  for (size_t index = first_read; index < node.inputs().size(); ++index) inputs += positions_of(node.input(index));
  return inputs + *inner + outputs;
}

double estimate_output_bytes(const Node& node) {
  double bytes = 0;
  for (const EdgePtr& output : node.outputs()) {
    const DType dtype = output->fact.dtype;
    const double text = dtype == DType::String ? longest_output_string(node) : 0;
    const std::optional<Shape> shape = output->fact.shape();
    const double count = shape ? static_cast<double>(shape->element_count()) : output_positions(node, output);
    bytes += count * (static_cast<double>(element_size(dtype)) + text);
  }
  return bytes;
}

}  // namespace ferrule
