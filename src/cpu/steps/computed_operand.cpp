#include "cpu/steps/computed_operand.h"

namespace ferrule::cpu {

kernels::PackedMatrix ComputedOperand::layout(const Machine& machine, int64_t rows, int64_t depth, int64_t columns) {
  // Rounding the operand costs about what this many rows save.
  constexpr int64_t kFewestRows = 96;
  const bool pays = machine.fast != nullptr && rows >= kFewestRows && Machine::is_worth_rounding(depth, columns);
  return pays ? machine.fast->layout(depth, columns) : machine.packed(depth, columns);
}

ComputedOperand::ComputedOperand(const Machine& machine, const Sizes& sizes, int copies, int workers,
                                 ScratchLayout scratch)
    : gemm_(machine.gemm),
      layout_(layout(machine, sizes.rows, sizes.depth, sizes.columns)),
      float_layout_(is_low_precision() ? machine.fast->source_layout(sizes.depth, sizes.columns, gemm_) : layout_),
      floats_(scratch.add(checked_multiply(sizes.depth, float_layout_.padded_columns()), copies)),
      rounded_(scratch.add<std::byte>(is_low_precision() ? layout_.bytes() : 0, copies)),
      product_scratch_(scratch.add(layout_.scratch_size(sizes.most_call_rows), workers)) {}

kernels::PackedMatrix ComputedOperand::pack(const float* from, int64_t depth_stride, int64_t column_stride,
                                            std::byte* scratch, int copy) const {
  kernels::PackedMatrix floats = float_layout_;
  floats.data = floats_.in(scratch, copy);
  gemm_.pack(from, depth_stride, column_stride, floats);
  if (!is_low_precision()) return floats;
  kernels::PackedMatrix rounded = layout_;
  rounded.data = rounded_.in(scratch, copy);
  for (int64_t block = 0; block < rounded.blocks(); ++block) {
    if (!rounded.low_precision->convert_block(floats, block, rounded)) return floats;
  }
  return rounded;
}

ComputedStepNames::ComputedStepNames(std::string_view step, const Machine& machine)
    : float32_(machine.profile_name(step, {})),
      low_precision_(machine.profile_name(step, {.low_precision = machine.fast})) {}

}  // namespace ferrule::cpu
