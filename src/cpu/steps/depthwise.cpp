#include "cpu/steps/depthwise.h"

#include <bit>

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

bool Depthwise::suits(const Node& node, const Machine& machine) {
  const Shape weights = node.input(1)->constant()->shape();
  const int64_t groups = node.attributes.integer("group", 1);
  const int64_t group_size = weights[1];
  if (weights.rank() > 4 || groups == 1) return false;
  if (group_size == 1) return weights[0] <= 8 * groups;
  const Window window(node.attributes);
  const size_t last = weights.rank() - 3;
  return weights[0] == groups * group_size && group_size <= machine.depthwise.widest_group &&
         std::has_single_bit(static_cast<size_t>(group_size)) && weights.end()[-1] == 3 && window.stride(last) <= 2 &&
         window.dilation(last) == 1;
}

Depthwise::Depthwise(Node& node, const Fusion& fusion, Lowering& lowering)
    : ConvolutionOperator(node, node.input(1)->constant()->shape()[1] == 1 ? "depthwise" : "grouped conv", fusion,
                          lowering) {
  const int64_t width = spatial_sizes(node.input(1)->constant()->shape()).back();
  const int64_t size = group_channels() * taps();
  pack_weights(node, lowering, "depthwise", filters() * size, [&](const float* weights, float* packed) {
    for (int64_t row = 0; row < taps(); row += width) {
      for (int64_t member = 0; member < group_channels(); ++member, packed += width * filters()) {
        machine_.rows.transpose(weights + member * taps() + row, size, filters(), width, packed, filters());
      }
    }
  });
}

void Depthwise::run_row(const Geometry& geometry, const kernels::WindowRow& row, int64_t y,
                        const kernels::Epilogue& epilogue) const {
  const float* weights = packed() + geometry.height.first_tap(y) * group_channels() * row.window_width * row.channels;
  if (group_channels() == 1) return machine_.depthwise.depthwise(row, weights, epilogue);
  machine_.depthwise.grouped(row, weights, group_channels(), epilogue);
}

std::unique_ptr<ProductLoops> Depthwise::loops(const Shape& input, const Shape& /*output*/, int /*workers*/,
                                               ScratchLayout scratch) const {
  return std::make_unique<DepthwiseLoops>(*this, machine_, geometry(input), input.element_count(), scratch);
}

}  // namespace ferrule::cpu
