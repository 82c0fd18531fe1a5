// MaxPool and AveragePool with the channels last.
#include "cpu/steps/geometry.h"
#include "cpu/steps/steps.h"

namespace ferrule::cpu {
namespace {

class Pool final : public PackedOperator {
 public:
  Pool(const Node& node, const Machine& machine)
      : PackedOperator(node, machine),
        window_(node.attributes),
        takes_max_(node.op_type == "MaxPool"),
        counts_padding_(node.attributes.flag("count_include_pad")) {}

  std::unique_ptr<Plan> plan(const Call& call) const override {
    const Geometry geometry(window_, call.input(0).shape, window_.kernel_shape());
    const kernels::WindowKernels& windows = machine_.windows;
    if (takes_max_) {
      return make_plan("max pool", 0, [geometry, &windows](const Call& run) {
        geometry.for_each_row(floats(run.input(0)), floats(run.output()), run.workers(),
                              [&](const kernels::WindowRow& row, int64_t /*y*/) { windows.max_pool(row); });
      });
    }
    Tensor column_scales = allocate_tensor(DType::Float32, {geometry.width.output});
    for (int64_t x = 0; x < geometry.width.output; ++x) column_scales.data<float>()[x] = scale(geometry.width, x);
    return make_plan("average pool", 0, [this, geometry, column_scales](const Call& run) {
      geometry.for_each_row(floats(run.input(0)), floats(run.output()), run.workers(),
                            [&](const kernels::WindowRow& row, int64_t y) {
                              machine_.windows.sum_pool(row, scale(geometry.height, y), column_scales.data<float>());
                            });
    });
  }

 private:
  // One over the number of taps that count. With ceil_mode, those past the declared padding never do.
  float scale(const WindowAxis& axis, int64_t out) const {
    const int64_t padded =
        std::min(axis.kernel, ceil_divide(axis.input + axis.pad_end - axis.position(out, 0), axis.dilation));
    const int64_t taps = counts_padding_ ? padded : axis.last_tap(out) - axis.first_tap(out);
    return 1 / static_cast<float>(std::max<int64_t>(taps, 1));
  }

  Window window_;
  bool takes_max_;
  bool counts_padding_;
};

}  // namespace

Tuned tune_pool(Node& node, Lowering& lowering) {
  if (!node.is("MaxPool", kChannelsLast) && !node.is("AveragePool", kChannelsLast)) return nullptr;
  return std::make_shared<Pool>(node, lowering.machine);
}

}  // namespace ferrule::cpu
