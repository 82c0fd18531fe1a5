#pragma once

#include "kernels/depthwise.h"
#include "kernels/elementwise.h"
#include "kernels/gemm.h"
#include "kernels/integer.h"
#include "kernels/nbits.h"
#include "kernels/pictures.h"
#include "kernels/pools.h"
#include "kernels/reductions.h"
#include "kernels/rows.h"
#include "kernels/winograd.h"

namespace ferrule::cpu {

// The kernels of one instruction set.
struct Machine {
  explicit Machine(kernels::Isa isa)
      : depthwise(kernels::depthwise_kernels(isa)),
        elementwise(kernels::elementwise_kernels(isa)),
        gemm(kernels::gemm_kernels(isa)),
        integer(kernels::integer_kernels(isa)),
        nbits(kernels::nbits_kernels(isa)),
        pictures(kernels::picture_kernels(isa)),
        pools(kernels::pool_kernels(isa)),
        reductions(kernels::reduction_kernels(isa)),
        rows(kernels::rows_kernels(isa)),

        winograd(kernels::winograd_kernels(isa)) {}

  const kernels::DepthwiseKernels& depthwise;
  const kernels::ElementwiseKernels& elementwise;
  const kernels::GemmKernels& gemm;
  const kernels::IntegerKernels& integer;
  const kernels::BlockKernels& nbits;
  const kernels::PictureKernels& pictures;
  const kernels::PoolKernels& pools;
  const kernels::ReductionKernels& reductions;
  const kernels::RowKernels& rows;
  const kernels::WinogradKernels& winograd;

  // The layout of a packed matrix, still without its memory.
  kernels::PackedMatrix packed(int64_t depth, int64_t columns) const {
    return {nullptr, depth, columns, gemm.panel_width};
  }
};

}  // namespace ferrule::cpu
