// Products with weights of 4 or 8 bits that have a scale for each block of depth, as language models ship them.
#pragma once

#include "kernels/gemm.h"

namespace ferrule::kernels {

// Weights in panels of columns, as wide as the float product's. A panel is a list of blocks of depth. A block has a
// row of scales, a row of zero points if `has_zero_points`, and then rows of 32-bit words, each of which holds
// 32 / bits neighbours in depth for one column, from the low bits up.
struct BlockMatrix {
  const std::uint32_t* data = nullptr;
  int64_t depth = 0;  // a multiple of block_depth
  int64_t columns = 0;
  int64_t bits = 4;
  int64_t block_depth = 32;
  bool has_zero_points = false;  // otherwise they are the middle of the range

  int64_t rows_in_block() const { return (has_zero_points ? 2 : 1) + block_depth * bits / 32; }
  int64_t rows_in_panel() const { return depth / block_depth * rows_in_block(); }
};

struct BlockKernels {
  // Writes b.depth + b.depth / b.block_depth floats for multiply_row.
  void (*stage_row)(const float* a, const BlockMatrix& b, float* staged);
  // Columns [first, last) of one row of the result, straight from the compressed weights. It has no activation.
  void (*multiply_row)(const float* staged, const BlockMatrix& b, int64_t first, int64_t last, const Epilogue& epilogue,
                       float* c);
  // Writes the panel that starts at `column` as floats, row by row: a PackedMatrix of that one panel.
  void (*expand_panel)(const BlockMatrix& b, int64_t column, float* to);
};

const BlockKernels& nbits_kernels(Isa isa);

}  // namespace ferrule::kernels
