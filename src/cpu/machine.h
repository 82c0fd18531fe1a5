#pragma once

#include "ferrule/precision.h"
#include "kernels/gemm.h"

// Only declared, so that a change to one family of kernels does not rebuild every step.
namespace ferrule::kernels {
struct BlockKernels;
struct DepthwiseKernels;
struct IntegerKernels;
struct PictureKernels;
struct PoolKernels;
struct ReductionKernels;
struct RowKernels;
struct WinogradKernels;
}  // namespace ferrule::kernels

namespace ferrule::cpu {

// The fastest kernels that a set of processor features and a precision allow.
struct Machine {
  Machine(kernels::Features allowed, Precision wanted);

  kernels::Features features;
  kernels::Isa isa;
  Precision precision;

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
