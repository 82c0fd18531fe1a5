// Products with weights of 2, 4 or 8 bits that have a scale for each block of depth, as language models ship them.
#pragma once

#include <cstddef>

#include "kernels/gemm.h"

namespace ferrule::kernels {

// Weights in panels of columns, as wide as the float product's. A panel is a list of blocks of depth. A block has a
// row of scales, a row of zero points if `has_zero_points`, and then rows of 32-bit words, each of which holds
// 32 / bits neighbours in depth for one column, from the low bits up.
struct BlockMatrix {
  const std::uint32_t* data = nullptr;
  int64_t depth = 0;  // a multiple of block_depth
  int64_t columns = 0;
  int64_t panel_width = 0;
  int64_t bits = 4;
  int64_t block_depth = 32;
  bool has_zero_points = false;  // otherwise they are the middle of the range
  // They take 16 bits where that loses nothing.
  WeightType scale_type = WeightType::Float32;
  WeightType zero_point_type = WeightType::Float32;
  // If set, each 4-bit code stands for one of these numbers. Only expand_panel takes such a matrix.
  const float* codebook = nullptr;

  // These count words.
  int64_t zero_point_offset() const { return row_size(scale_type); }
  int64_t code_offset() const { return zero_point_offset() + (has_zero_points ? row_size(zero_point_type) : 0); }
  int64_t block_size() const { return code_offset() + block_depth * bits / 32 * panel_width; }
  int64_t panel_size() const { return depth / block_depth * block_size(); }
  const std::uint32_t* panel_of(int64_t column) const { return data + column / panel_width * panel_size(); }

 private:
  int64_t row_size(WeightType type) const { return type == WeightType::Float32 ? panel_width : panel_width / 2; }
};

// With float32 rows.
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

// Rows are rounded to bytes with a scale for each so many elements. The weights' blocks are a multiple of that.
constexpr int64_t kRoundedRun = 32;

struct RoundedProduct {
  const std::byte* a;  // whole tiles, and perhaps a last one with fewer rows
  int64_t rows;
  const BlockMatrix& b;
  float* c;
  Epilogue epilogue;
  int64_t first_column;
  int64_t last_column;
  std::byte* scratch;
};

// With rows that are rounded to bytes, which MatMulNBits allows at accuracy_level 4.
struct RoundedBlockKernels {
  int64_t tile_rows;
  int64_t row_bytes_per_run;
  void (*round_tile)(const float* a, int64_t rows, const BlockMatrix& b, std::byte* to);
  void (*multiply)(const RoundedProduct& product);
  // Kernels that keep float32's precision. They take one tile of rows at most, and codes of 2 or 4 bits.
  const RoundedBlockKernels* in_digits = nullptr;
  // If set, the kernels for less than a tile of rows.
  const RoundedBlockKernels* for_few_rows = nullptr;

  // A kernel may read this far past the rounded rows.
  static constexpr int64_t kSlackBytes = 1024;
  int64_t row_bytes(int64_t depth) const { return depth / kRoundedRun * row_bytes_per_run; }
  static int64_t scratch_bytes(const BlockMatrix& b) { return (b.depth / kRoundedRun + 1) * b.panel_width * 40; }
};

enum class RoundedMethod { Pairs, Dot, Amx, AmxModel };

// Null where the instruction set does not have that method.
const RoundedBlockKernels* rounded_block_kernels(Isa isa, RoundedMethod method);

}  // namespace ferrule::kernels
