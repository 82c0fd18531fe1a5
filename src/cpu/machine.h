#pragma once

#include "kernels/depthwise.h"
#include "kernels/elementwise.h"
#include "kernels/pictures.h"
#include "kernels/pools.h"
#include "kernels/products.h"
#include "kernels/reductions.h"
#include "kernels/rows.h"
#include "kernels/winograd.h"

namespace ferrule::cpu {

// The fastest kernels that a set of processor features allows.
struct Machine {
  explicit Machine(kernels::Features features);

  const kernels::GemmKernels& gemm;
  const kernels::IntegerKernels& integer;
  const kernels::BlockKernels& nbits;
  const kernels::DepthwiseKernels& depthwise;
  const kernels::ElementwiseKernels& elementwise;
  const kernels::PictureKernels& pictures;
  const kernels::PoolKernels& pools;
  const kernels::ReductionKernels& reductions;
  const kernels::RowKernels& rows;
  const kernels::WinogradKernels& winograd;

  // The layout of a packed matrix, still without its memory.
  kernels::PackedMatrix packed(int64_t depth, int64_t columns,
                               kernels::WeightType type = kernels::WeightType::Float32) const {
    return {nullptr, depth, columns, gemm.panel_width, type};
  }
};

// The bytes of second-level cache that steps size their blocks for. No result depends on it.
int64_t block_cache_bytes();

}  // namespace ferrule::cpu
