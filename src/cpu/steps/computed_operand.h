// The second operand of a product where it is not a constant, and so is packed in each run.
#pragma once

#include <string>

#include "cpu/steps/step.h"

namespace ferrule::cpu {

class ComputedOperand {
 public:
  struct Sizes {
    int64_t depth;
    int64_t columns;
    int64_t rows;            // that one packing serves
    int64_t most_call_rows;  // of one call of the kernel
  };

  // What a step's products run on, by the sizes alone. It has no memory.
  static kernels::PackedMatrix layout(const Machine& machine, int64_t rows, int64_t depth, int64_t columns);

  // There is room for `copies` matrices at a time.
  ComputedOperand(const Machine& machine, const Sizes& sizes, int copies, int workers, ScratchLayout scratch);

  bool is_low_precision() const { return layout_.low_precision != nullptr; }

  // Element (k, n) is from[k * depth_stride + n * column_stride]. Values that the low precision cannot hold, such as
  // NaN, leave the matrix float32.
  kernels::PackedMatrix pack(const float* from, int64_t depth_stride, int64_t column_stride, std::byte* scratch,
                             int copy) const;

  // For Product::scratch.
  float* product_scratch(std::byte* scratch, int worker) const { return product_scratch_.in(scratch, worker); }

 private:
  const kernels::GemmKernels& gemm_;
  kernels::PackedMatrix layout_;
  kernels::PackedMatrix float_layout_;
  ScratchPart<> floats_;
  ScratchPart<std::byte> rounded_;
  ScratchPart<> product_scratch_;
};

// The two names that a step with computed operands can have in profiles.
class ComputedStepNames {
 public:
  ComputedStepNames(std::string_view step, const Machine& machine);

  std::string_view of(bool is_low_precision) const { return is_low_precision ? low_precision_ : float32_; }

 private:
  std::string float32_;
  std::string low_precision_;
};

}  // namespace ferrule::cpu
