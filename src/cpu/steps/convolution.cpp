#include "cpu/steps/convolution.h"

namespace ferrule::cpu {

bool is_pointwise_convolution(const Attributes& attributes, const Shape& weights) {
  const auto is_all = [&](std::string_view name, int64_t value) {
    return std::ranges::all_of(attributes.integers(name), [&](int64_t entry) { return entry == value; });
  };
  return weights.element_count() == weights[0] * weights[1] && attributes.get<int64_t>("group") == 1 &&
         is_all("strides", 1) && is_all("pads", 0);
}

void ConvolutionLayer::pack_filters(const TensorView& weights, const kernels::PackedMatrix& to,
                                    const Lowering& lowering) const {
  // ONNX has a filter's taps innermost, and the product wants its channels there.
  for (int64_t group = 0; group < groups(); ++group) {
    for (int64_t tap = 0; tap < taps(); ++tap) {
      const std::byte* first = weights.bytes() + (group * to.columns * to.depth + tap) * to.element_size();
      pack_in_parallel(lowering, {first, taps(), to.depth, tap * group_channels(), group_channels(), 0, to.columns},
                       to.nth(group));
    }
  }
}

}  // namespace ferrule::cpu
