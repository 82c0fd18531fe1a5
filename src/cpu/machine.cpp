#include "cpu/machine.h"

#include <algorithm>

#include "base/parts.h"
#include "kernels/depthwise.h"
#include "kernels/pictures.h"
#include "kernels/pools.h"
#include "kernels/products.h"
#include "kernels/reductions.h"
#include "kernels/rows.h"
#include "kernels/winograd.h"
#include "os/system.h"

namespace ferrule::cpu {
namespace {

template <class Table>
const Table& fastest(kernels::Features features, kernels::Operands operands) {
  return *std::get<const Table*>(kernels::fastest_product_kernel(features, operands).table);
}

}  // namespace

Machine::Machine(kernels::Features allowed, Precision wanted)
    : features(allowed),
      isa(kernels::widest_isa(allowed)),
      precision(wanted),
      gemm(fastest<kernels::GemmKernels>(features, kernels::Operands::Float32)),
      elementwise(kernels::elementwise_kernels(isa)),
      reductions(kernels::reduction_kernels(isa)),
      rows(kernels::rows_kernels(isa)) {
  using enum kernels::Operands;
  if (has(BuildPart::Quantized)) {
    integer = &fastest<kernels::IntegerKernels>(features, Bytes);
    nbits = &fastest<kernels::BlockKernels>(features, FourBitWeights);
  }
  for (const kernels::ProductKernel& kernel : kernels::product_kernels(features)) {
    const auto* const* table = std::get_if<const kernels::LowPrecisionKernels*>(&kernel.table);
    if (precision != Precision::Exact && kernel.operands == RoundedRows)
      rounded_blocks = std::get<const kernels::RoundedBlockKernels*>(kernel.table);
    if (precision == Precision::Default && kernel.operands == SplitBFloat16) split = *table;
    if (precision == Precision::Default && kernel.operands == SplitFloat16Weights) split_float16 = *table;
    if (precision == Precision::Fast && (kernel.operands == ScaledInt16 || kernel.operands == BFloat16)) {
      fast = *table;
      is_fast_fine_enough_for_winograd = kernel.operands == ScaledInt16;
    }
  }
}

const kernels::DepthwiseKernels& Machine::depthwise() const {
  return kernels::depthwise_kernels(isa);
}

const kernels::PictureKernels& Machine::pictures() const {
  return kernels::picture_kernels(isa);
}

const kernels::PoolKernels& Machine::pools() const {
  return kernels::pool_kernels(isa);
}

const kernels::WinogradKernels& Machine::winograd() const {
  return kernels::winograd_kernels(isa);
}

const kernels::LowPrecisionKernels* Machine::low_precision_for(const kernels::PackedMatrix& weights) const {
  if (!is_worth_rounding(weights.depth, weights.columns)) return nullptr;
  if (fast != nullptr) return fast;
  // Small products would not pay for waking the matrix unit. Huge ones would be in memory twice while they are split.
  const int64_t size = weights.depth * weights.columns;
  if (size < 64 << 10 || size > 40 << 20 || weights.type == kernels::WeightType::BFloat16) return nullptr;
  return weights.type == kernels::WeightType::Float32 ? split : split_float16;
}

std::string Machine::profile_name(std::string_view step, const kernels::PackedMatrix& matrix) const {
  const kernels::Operands widened = matrix.type == kernels::WeightType::Float32   ? kernels::Operands::Float32
                                    : matrix.type == kernels::WeightType::Float16 ? kernels::Operands::Float16Weights
                                                                                  : kernels::Operands::BFloat16Weights;
  kernels::ProductKernel chosen = kernels::fastest_product_kernel(features, widened);
  for (const kernels::ProductKernel& kernel : kernels::product_kernels(features)) {
    if (kernel.table == decltype(kernel.table)(matrix.low_precision)) chosen = kernel;
  }
  return std::string(step) + " (" + chosen.name() + ")";
}

int64_t block_cache_bytes() {
  // Larger caches are often shared by several cores, and blocks of this size already pay for loading their weights.
  constexpr int64_t kLargest = int64_t{1} << 20;
  constexpr int64_t kSmallest = int64_t{256} << 10;
  static const int64_t bytes = std::clamp(static_cast<int64_t>(os::cache_sizes().l2), kSmallest, kLargest);
  return bytes;
}

}  // namespace ferrule::cpu
