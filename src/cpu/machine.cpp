#include "cpu/machine.h"

#include <algorithm>

#include "os/system.h"

namespace ferrule::cpu {
namespace {

template <class Table>
const Table& fastest(kernels::Features features, kernels::Operands operands) {
  return *std::get<const Table*>(kernels::fastest_product_kernel(features, operands).table);
}

}  // namespace

Machine::Machine(kernels::Features features)
    : gemm(fastest<kernels::GemmKernels>(features, kernels::Operands::Float32)),
      integer(fastest<kernels::IntegerKernels>(features, kernels::Operands::Bytes)),
      nbits(fastest<kernels::BlockKernels>(features, kernels::Operands::FourBitWeights)),
      depthwise(kernels::depthwise_kernels(kernels::widest_isa(features))),
      elementwise(kernels::elementwise_kernels(kernels::widest_isa(features))),
      pictures(kernels::picture_kernels(kernels::widest_isa(features))),
      pools(kernels::pool_kernels(kernels::widest_isa(features))),
      reductions(kernels::reduction_kernels(kernels::widest_isa(features))),
      rows(kernels::rows_kernels(kernels::widest_isa(features))),
      winograd(kernels::winograd_kernels(kernels::widest_isa(features))) {}

int64_t block_cache_bytes() {
  // Larger caches are often shared by several cores, and blocks of this size already pay for loading their weights.
  constexpr int64_t kLargest = int64_t{1} << 20;
  constexpr int64_t kSmallest = int64_t{256} << 10;
  static const int64_t bytes = std::clamp(static_cast<int64_t>(os::cache_sizes().l2), kSmallest, kLargest);
  return bytes;
}

}  // namespace ferrule::cpu
