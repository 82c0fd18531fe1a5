// The products on 16-bit operands. docs/precision.md gives the error of each. All are null for an instruction set that
// they are not compiled for.
#pragma once

#include "kernels/gemm.h"

namespace ferrule::kernels {

// All three give the same bits.
enum class Int16Method {
  MultiplyAndAdd,
  Vnni,
  VnniAndAdders,  // on AVX-512 only: two additions take the place of every other multiplication
};

// Integers with a scale for each row or column of each block of depth, on AVX2 and AVX-512.
const LowPrecisionKernels* scaled_int16_kernels(Isa isa, Int16Method method);

enum class AmxForm {
  BFloat16,
  Split,         // each operand as the sum of two bfloat16, in three products
  SplitFloat16,  // the same for float16 weights, which stay as they are and are split a block at a time
};

const LowPrecisionKernels* amx_kernels(Isa isa, AmxForm form, bool is_modelled);

// Needs kArmBFloat16.
const LowPrecisionKernels* arm_bfloat16_kernels();

}  // namespace ferrule::kernels
