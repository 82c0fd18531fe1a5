// Reading quantisation parameters, and QuantizeLinear and DequantizeLinear by themselves.
#include "cpu/steps/quantized.h"

#include <cmath>

#include "base/convert.h"
#include "cpu/steps/steps.h"

namespace ferrule::cpu {
namespace {

class Quantization final : public TunedOperator {
 public:
  Quantization(const Node& node, kernels::ByteScale scale, const Machine& machine)
      : TunedOperator(node), kernels_(machine.integer), scale_(scale), gives_floats_(is_float(node.output())) {}

  std::unique_ptr<Plan> plan(const CallShapes& /*call*/) const override {
    return make_plan(gives_floats_ ? "dequantize" : "quantize", 0, [this](const Call& run) {
      const TensorView& x = run.input(0);
      const TensorView& y = run.output();
      run.workers().for_ranges(y.size(), 0.5, [&](int64_t first, int64_t last, int /*worker*/) {
        auto* bytes = static_cast<std::uint8_t*>((gives_floats_ ? x : y).memory) + first;
        if (gives_floats_) return kernels_.dequantize(bytes, last - first, scale_, floats(y) + first);
        kernels_.quantize(floats(x) + first, last - first, scale_, bytes);
      });
    });
  }

 private:
  const kernels::IntegerKernels& kernels_;
  kernels::ByteScale scale_;
  bool gives_floats_;
};

}  // namespace

std::optional<kernels::ByteScale> byte_scale_of(const Node& node) {
  const bool quantizes = node.is("QuantizeLinear");
  if (!quantizes && !node.is("DequantizeLinear")) return std::nullopt;
  const DType bytes = (quantizes ? node.output() : node.input(0))->fact.dtype;
  const bool is_plain = is_float(quantizes ? node.input(0) : node.output()) && is_float(node.input(1)) &&
                        node.attributes.integer("block_size", 0) == 0 &&
                        node.attributes.dtype("precision", DType::Float32) == DType::Float32;
  const double scale = number_of(node.input(1)).value_or(0);
  const std::optional<double> zero_point = node.input(2) ? number_of(node.input(2)) : 0;
  // Far enough from the ends of float's range that dequantising and quantising again gives the same bytes.
  const bool is_moderate = scale > 1e-30 && scale < 1e30;
  if (!is_plain || !types::kBytes.contains(bytes) || !zero_point || !is_moderate) return std::nullopt;
  const bool is_signed = bytes == DType::Int8;
  return kernels::ByteScale{static_cast<float>(scale), static_cast<int>(*zero_point) + (is_signed ? 128 : 0),
                            is_signed};
}

std::optional<ByteWeights> byte_weights_of(const Node& product) {
  const bool is_matrix = product.op_type == "MatMul";
  const Node* transpose = is_matrix ? producer_of(product.input(1), "Transpose") : nullptr;
  if (transpose != nullptr && permutation_of(*transpose) != Ints{1, 0}) return std::nullopt;
  const Node* node = producer_of(transpose != nullptr ? transpose->input(0) : product.input(1), "DequantizeLinear");
  if (node == nullptr || !is_float(node->output()) || node->attributes.integer("block_size", 0) != 0)
    return std::nullopt;
  const Tensor* bytes = node->input(0)->constant();
  const Tensor* scales = float_constant(node->input(1));
  const Tensor* zero_points = node->input(2) ? node->input(2)->constant() : nullptr;
  if (bytes == nullptr || scales == nullptr || (node->input(2) && zero_points == nullptr)) return std::nullopt;
  const Shape shape = bytes->shape();
  if (!types::kBytes.contains(bytes->dtype()) || bytes->size() == 0 ||
      (is_matrix ? shape.rank() != 2 : shape.rank() < 3)) {
    return std::nullopt;
  }

  ByteWeights weights{*bytes, !is_matrix || transpose != nullptr, scales->values<float>().to_vector(),
                      zero_points != nullptr ? to_integers(*zero_points) : Ints{0}};
  const int64_t axis = weights.has_columns_first ? 0 : 1;
  const int64_t named_axis = node->attributes.integer("axis", 1);
  const bool is_along_columns = named_axis == axis || named_axis + static_cast<int64_t>(shape.rank()) == axis;
  const auto columns = static_cast<size_t>(shape[axis]);
  const auto spread = [&](auto& values) {
    if (values.size() != 1) return is_along_columns && values.size() == columns;
    values.resize(columns, values.front());
    return true;
  };
  return spread(weights.scales) && spread(weights.zero_points) ? std::optional(std::move(weights)) : std::nullopt;
}

Tuned tune_quantization(Node& node, Lowering& lowering) {
  const std::optional<kernels::ByteScale> scale = byte_scale_of(node);
  return scale ? std::make_shared<Quantization>(node, *scale, lowering.machine) : nullptr;
}

}  // namespace ferrule::cpu
