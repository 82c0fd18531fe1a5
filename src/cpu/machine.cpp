#include "cpu/machine.h"

#include <algorithm>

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
      integer(fastest<kernels::IntegerKernels>(features, kernels::Operands::Bytes)),
      nbits(fastest<kernels::BlockKernels>(features, kernels::Operands::FourBitWeights)),
      depthwise(kernels::depthwise_kernels(isa)),
      elementwise(kernels::elementwise_kernels(isa)),
      pictures(kernels::picture_kernels(isa)),
      pools(kernels::pool_kernels(isa)),
      reductions(kernels::reduction_kernels(isa)),
      rows(kernels::rows_kernels(isa)),
      winograd(kernels::winograd_kernels(isa)) {}

int64_t block_cache_bytes() {
  // Larger caches are often shared by several cores, and blocks of this size already pay for loading their weights.
  constexpr int64_t kLargest = int64_t{1} << 20;
  constexpr int64_t kSmallest = int64_t{256} << 10;
  static const int64_t bytes = std::clamp(static_cast<int64_t>(os::cache_sizes().l2), kSmallest, kLargest);
  return bytes;
}

}  // namespace ferrule::cpu
