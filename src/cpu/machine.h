#pragma once

#include <string>
#include <string_view>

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
struct RoundedBlockKernels;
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
  const kernels::ElementwiseKernels& elementwise;
  const kernels::ReductionKernels& reductions;
  const kernels::RowKernels& rows;
  // These are functions, so that a small build has only the kernels that its steps use.
  const kernels::DepthwiseKernels& depthwise() const;
  const kernels::PictureKernels& pictures() const;
  const kernels::PoolKernels& pools() const;
  const kernels::WinogradKernels& winograd() const;

  // Null in a build that has no quantised steps.
  const kernels::IntegerKernels* integer = nullptr;
  const kernels::BlockKernels* nbits = nullptr;

  // Each is null where the precision or the processor does not have it.
  const kernels::LowPrecisionKernels* fast = nullptr;
  const kernels::LowPrecisionKernels* split = nullptr;
  const kernels::LowPrecisionKernels* split_float16 = nullptr;
  const kernels::RoundedBlockKernels* rounded_blocks = nullptr;
  // Winograd's method multiplies the error of rounding by about five, which only int16 has to spare.
  bool is_fast_fine_enough_for_winograd = false;

  // Whether the product saves more than rounding its rows and scaling its sums cost.
  static bool is_worth_rounding(int64_t depth, int64_t columns) { return depth >= 48 && columns >= 48; }
  // The kernels for constant weights of this size and type, or null for float32 arithmetic.
  const kernels::LowPrecisionKernels* low_precision_for(const kernels::PackedMatrix& weights) const;
  // A step's name with that of the kernel that multiplies such a matrix: "conv+relu (avx2_float32)".
  std::string profile_name(std::string_view step, const kernels::PackedMatrix& matrix) const;

  // The layout of a packed matrix, still without its memory.
  kernels::PackedMatrix packed(int64_t depth, int64_t columns,
                               kernels::WeightType type = kernels::WeightType::Float32) const {
    return {nullptr, depth, columns, gemm.panel_width, type};
  }
};

// The bytes of second-level cache that steps size their blocks for. No result depends on it.
int64_t block_cache_bytes();

}  // namespace ferrule::cpu
