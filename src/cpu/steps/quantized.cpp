// Reading quantisation parameters, and QuantizeLinear and DequantizeLinear by themselves.
#include "cpu/steps/quantized.h"

#include "cpu/steps/steps.h"
#include "kernels/integer.h"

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
                        node.attributes.get<int64_t>("block_size") == 0 &&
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

Tuned tune_quantization(const Node& node, const Lowering& lowering) {
  const std::optional<kernels::ByteScale> scale = byte_scale_of(node);
  return scale ? std::make_shared<Quantization>(node, *scale, lowering.machine) : nullptr;
}

}  // namespace ferrule::cpu
