#pragma once

#include "cpu/steps/product.h"
#include "kernels/nbits.h"

namespace ferrule::cpu {

// The constants of an NBitDense, from any of its layouts, packed as the kernels read them.
struct BlockWeights : kernels::BlockMatrix {
  BlockWeights(const LayerSpec& spec, const Lowering& lowering);

  std::shared_ptr<const std::uint32_t> memory;
};

}  // namespace ferrule::cpu
