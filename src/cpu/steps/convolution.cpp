// The choice between the convolutions, and the depthwise one.
#include "cpu/steps/convolution.h"

#include "cpu/steps/quantized.h"
#include "cpu/steps/steps.h"

namespace ferrule::cpu {
namespace {

class DepthwiseLoops final : public ProductLoops {
 public:
  DepthwiseLoops(const Machine& machine, const Geometry& geometry, const float* weights)
      : machine_(machine), geometry_(geometry), weights_(weights) {}

  void run(const float* input, float* output, const kernels::Epilogue& epilogue, Workers& workers,
           std::byte* /*scratch*/) const override {
    geometry_.for_each_row(input, output, workers, [&](const kernels::WindowRow& row, int64_t y) {
      const float* weights = weights_ + geometry_.height.first_tap(y) * row.window_width * row.channels;
      machine_.windows.depthwise(row, weights, epilogue.at(row.output - output, 0));
    });
  }

 private:
  const Machine& machine_;
  Geometry geometry_;
  const float* weights_;
};

class Depthwise final : public ConvolutionOperator {
 public:
  Depthwise(Node& node, const Fusion& fusion, Lowering& lowering)
      : ConvolutionOperator(node, "depthwise", fusion, lowering) {
    pack_weights(node, lowering, "depthwise", filters() * taps(), [&](const float* weights, float* packed) {
      machine_.rows.transpose(weights, taps(), filters(), taps(), packed, filters());
    });
  }

 private:
  std::unique_ptr<ProductLoops> loops(const Shape& input, const Shape& /*output*/, int /*workers*/,
                                      ScratchLayout /*scratch*/) const override {
    return std::make_unique<DepthwiseLoops>(machine_, geometry(input), packed());
  }
};

}  // namespace

size_t channels_last_rank(const Node& node) {
  if (!is_float(node.input(0)) || node.outputs().size() != 1) return 0;
  const size_t rank = rank_of(node.output()).value_or(0);
  if (is_one_of(node, {"MaxPool", "AveragePool"})) return rank == 3 || rank == 4 ? rank : 0;
  const bool has_weights = (float_constant(node.input(1)) != nullptr || is_integer_product(node)) &&
                           (!node.input(2) || float_constant(node.input(2)) != nullptr);
  const size_t highest = node.is("Conv") ? 5 : node.is("ConvTranspose") ? 4 : 0;
  return has_weights && rank >= 3 && rank <= highest ? rank : 0;
}

Tuned make_convolution(Node& node, const Fusion& fusion, Lowering& lowering) {
  if (node.op_type == "ConvTranspose") return make_transposed_convolution(node, fusion, lowering);
  if (is_integer_product(node)) return make_integer_product(node, fusion, lowering);
  const Shape weights = node.input(1)->constant()->shape();
  if (weights.rank() <= 4 && weights[1] == 1 && weights[0] > 1 && weights[0] == node.attributes.integer("group", 1)) {
    return std::make_shared<Depthwise>(node, fusion, lowering);
  }
  return (suits_winograd(node) ? make_winograd_convolution : make_direct_convolution)(node, fusion, lowering);
}

}  // namespace ferrule::cpu
