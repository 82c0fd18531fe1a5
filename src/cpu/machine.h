#pragma once

#include "kernels/elementwise.h"
#include "kernels/gemm.h"
#include "kernels/integer.h"
#include "kernels/nbits.h"
#include "kernels/rows.h"
#include "kernels/windows.h"
#include "kernels/winograd.h"

namespace ferrule::cpu {

// The kernels of one instruction set.
struct Machine {
  explicit Machine(kernels::Isa isa)
      : elementwise(kernels::elementwise_kernels(isa)),
        gemm(kernels::gemm_kernels(isa)),
        integer(kernels::integer_kernels(isa)),
        nbits(kernels::nbits_kernels(isa)),
        rows(kernels::rows_kernels(isa)),
        windows(kernels::windows_kernels(isa)),
        winograd(kernels::winograd_kernels(isa)) {}

  const kernels::ElementwiseKernels& elementwise;
  const kernels::GemmKernels& gemm;
  const kernels::IntegerKernels& integer;
  const kernels::BlockKernels& nbits;
  const kernels::RowKernels& rows;
  const kernels::WindowKernels& windows;
  const kernels::WinogradKernels& winograd;

  // The layout of a packed matrix, still without its memory.
  kernels::PackedMatrix packed(int64_t depth, int64_t columns) const {
    return {nullptr, depth, columns, gemm.panel_width};
  }
};

}  // namespace ferrule::cpu
