// What a product or a convolution does to its sums on their way out.
#pragma once

#include <limits>

#include "kernels/elementwise.h"

namespace ferrule::kernels {

// In this order: bias, residual and clamp in registers, then the activation while the block is in the cache.
struct Epilogue {
  const float* bias = nullptr;  // one for each column
  // Laid out as the output, which may be the very same memory.
  const float* residual = nullptr;
  float low = -std::numeric_limits<float>::infinity();
  float high = std::numeric_limits<float>::infinity();
  UnaryKernel activation = nullptr;
  Parameters parameters{};

  bool clamps() const { return low != Epilogue().low || high != Epilogue().high; }
  void activate(const Target& block) const {
    if (activation == nullptr) return;
    const bool is_dense = block.row_stride == block.columns;
    const Target rows = is_dense ? Target{block.data, 0, 1, block.rows * block.columns} : block;
    activation({rows.data, rows.row_stride}, rows, parameters);
  }
  // For the part of the output that starts `offset` elements and `column` columns in.
  Epilogue at(int64_t offset, int64_t column) const {
    Epilogue part = *this;
    if (bias != nullptr) part.bias += column;
    if (residual != nullptr) part.residual += offset;
    return part;
  }
};

}  // namespace ferrule::kernels
