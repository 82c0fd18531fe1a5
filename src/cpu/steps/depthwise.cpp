#include "cpu/steps/depthwise.h"
#include "kernels/depthwise.h"
#include "kernels/rows.h"
#include "kernels/window.h"

namespace ferrule::cpu {
namespace {

class DepthwiseLoops final : public ProductLoops {
 public:
  DepthwiseLoops(const Depthwise& op, const Machine& machine, const Geometry& geometry, int64_t input_size,
                 ScratchLayout scratch)
      : op_(op),
        machine_(machine),
        geometry_(geometry),
        input_size_(input_size),
        repeated_(scratch.add(op.multiplier() > 1 ? checked_multiply(input_size, op.multiplier()) : 0)) {
    geometry_.channels *= op.multiplier();
  }

  void run(const float* input, float* output, const kernels::Epilogue& epilogue, Workers& workers,
           std::byte* scratch) const override {
    if (const int64_t times = op_.multiplier(); times > 1) {
      machine_.rows.transpose(input, 0, times, input_size_, repeated_.in(scratch), times);
      input = repeated_.in(scratch);
    }
    geometry_.for_each_row(input, output, workers, [&](const kernels::WindowRow& row, int64_t y) {
      op_.run_row(geometry_, row, y, epilogue.at(row.output - output, 0));
    });
  }

 private:
  const Depthwise& op_;
  const Machine& machine_;
  Geometry geometry_;
  int64_t input_size_;
  ScratchPart<> repeated_;  // the input, with each channel once for each of its filters
};

}  // namespace

Depthwise::Depthwise(const LayerSpec& spec, const Lowering& lowering)
    : ConvolutionLayer(shape_of(spec.weights)[1] == 1 ? "depthwise" : "grouped conv", spec, lowering) {
  const int64_t width = spatial_sizes(shape_of(spec.weights)).back();
  const int64_t size = group_channels() * taps();
  weights_ = find_or_pack(lowering, {spec.weights}, "depthwise", filters() * size, [&](float* packed) {
    const Tensor loaded = float_weights(spec.weights);
    const float* weights = loaded.data<float>();
    for (int64_t row = 0; row < taps(); row += width) {
      for (int64_t member = 0; member < group_channels(); ++member, packed += width * filters()) {
        machine_.rows.transpose(weights + member * taps() + row, size, filters(), width, packed, filters());
      }
    }
  });
}

void Depthwise::run_row(const Geometry& geometry, const kernels::WindowRow& row, int64_t y,
                        const kernels::Epilogue& epilogue) const {
  const float* weights =
      weights_.get() + geometry.height.first_tap(y) * group_channels() * row.window_width * row.channels;
  if (group_channels() == 1) return machine_.depthwise().depthwise(row, weights, epilogue);
  machine_.depthwise().grouped(row, weights, group_channels(), epilogue);
}

std::unique_ptr<ProductLoops> Depthwise::loops(const Shape& input, const Shape& /*output*/, int /*workers*/,
                                               ScratchLayout scratch) const {
  return std::make_unique<DepthwiseLoops>(*this, machine_, geometry(input), input.element_count(), scratch);
}

}  // namespace ferrule::cpu
