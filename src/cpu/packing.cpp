#include "cpu/packing.h"

#include "base/convert.h"

namespace ferrule::cpu {

using kernels::WeightType;

Tensor float_weights(const EdgePtr& constant) {
  const Tensor weights = constant->weight().load();
  return is_float(constant) ? weights : converted(weights, DType::Float32);
}

WeightType stored_type(const EdgePtr& constant) {
  if (is_float(constant) || shape_of(constant).element_count() < kFewestNarrowWeights) return WeightType::Float32;
  return constant->fact.dtype == DType::Float16 ? WeightType::Float16 : WeightType::BFloat16;
}

PackedWeights::PackedWeights(const Lowering& lowering, const EdgePtr& constant, std::string_view form,
                             const kernels::PackedMatrix& layout, int64_t matrices,
                             FunctionRef<void(const kernels::PackedMatrix&)> fill)
    : kernels::PackedMatrix(layout) {
  const int64_t bytes = checked_multiply(size(), matrices * element_size());
  memory = find_or_pack<std::byte>(lowering, {constant}, form, bytes, [&](std::byte* packed) {
    data = packed;
    fill(*this);
  });
  data = const_cast<std::byte*>(memory.get());
}

void pack_in_parallel(const Lowering& lowering, const kernels::MatrixPart& part, const kernels::PackedMatrix& to) {
  const int64_t width = to.panel_width;
  const auto pack_panels = [&](int64_t first, int64_t last, int /*worker*/) {
    kernels::MatrixPart share = part;
    share.data = static_cast<const std::byte*>(part.data) + first * width * part.column_stride * to.element_size();
    share.first_column += first * width;
    share.columns = std::min(part.columns, last * width) - first * width;
    lowering.machine.gemm.pack_part(share, to);
  };
  lowering.workers.for_ranges(ceil_divide(part.columns, width), static_cast<double>(part.rows * width) / 4,
                              pack_panels);
}

}  // namespace ferrule::cpu
