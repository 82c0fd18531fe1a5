// The matrix product C = A * B on a packed B. It also serves convolutions, whose rows of A are lists of pointers.
#pragma once

#include "base/checked.h"
#include "kernels/epilogue.h"

namespace ferrule::kernels {

// 16-bit weights are widened in the kernel, so the arithmetic on all of these is float32.
enum class WeightType { Float32, Float16, BFloat16 };

struct LowPrecisionKernels;

// B in the order that the product reads it: blocks of depth, each cut into panels of columns, each row by row. The
// last panel is padded with zeros.
struct PackedMatrix {
  void* data = nullptr;
  int64_t depth = 0;
  int64_t columns = 0;
  int64_t panel_width = 0;
  WeightType type = WeightType::Float32;
  int64_t fixed_block_depth = 0;  // or 0, for even blocks of up to kDeepestBlock
  // If set, the matrix has the form that these kernels give it, and its products run on them.
  const LowPrecisionKernels* low_precision = nullptr;

  // A panel of this depth stays in the first-level cache with AVX2, and in the second with AVX-512.
  static constexpr int64_t kDeepestBlock = 384;
  int64_t block_depth() const {
    return fixed_block_depth > 0 ? fixed_block_depth : ceil_divide(depth, ceil_divide(depth, kDeepestBlock));
  }
  int64_t blocks() const { return ceil_divide(depth, block_depth()); }
  int64_t padded_columns() const { return round_up(columns, panel_width); }
  int64_t size() const { return depth * padded_columns(); }
  int64_t element_size() const { return type == WeightType::Float32 ? 4 : 2; }
  int64_t bytes() const;
  // One of several matrices of this shape that lie one after another, such as those of a convolution's groups.
  PackedMatrix nth(int64_t index) const {
    PackedMatrix other = *this;
    other.data = static_cast<char*>(data) + index * bytes();
    return other;
  }
  // The floats of Product::scratch, for up to this many rows.
  int64_t scratch_size(int64_t rows) const;

  // Rows of A that lie a large power of two apart crowd a few sets of the cache, and then a copy of each block pays.
  bool is_worth_spreading(int64_t rows, int64_t stride) const {
    return low_precision == nullptr && rows > 24 && columns >= 256 && (stride & -stride) > block_depth();
  }
  int64_t spread_stride() const { return (ceil_divide(block_depth(), 16) | 1) * 16; }
};

// A part of B as a model has it. Its element (k, n) is data[k * row_stride + n * column_stride], and is the element
// (first_row + k, first_column + n) of B. The part starts at a panel's edge, and ends at one or at B's.
struct MatrixPart {
  const void* data;
  int64_t row_stride;
  int64_t column_stride;
  int64_t first_row;
  int64_t rows;
  int64_t first_column;
  int64_t columns;
};

// The rows of A. Either they are dense, or each is `depth / run` separate runs, its taps.
struct Rows {
  int64_t count = 0;
  const float* data = nullptr;
  int64_t stride = 0;

  // taps[tap * count + row] is where a run starts. A tile skips a tap where all its rows point to `zeros`.
  const float* const* taps = nullptr;
  const float* zeros = nullptr;
  int64_t run = 0;

  int64_t offset = 0;  // added to every row or tap
};

// Columns [first_column, last_column) of the result; the first is a multiple of the panel width. `c` and the epilogue
// are those of column 0. No element's value depends on how rows or columns are split between calls.
struct Product {
  Rows a;
  PackedMatrix b;
  float* c = nullptr;
  int64_t c_stride = 0;
  Epilogue epilogue{};
  int64_t first_column = 0;
  int64_t last_column = b.columns;
  float* spread_rows = nullptr;  // if set, room for that copy of dense rows
  float* scratch = nullptr;      // aligned to a cache line; float32 weights need none
};

struct GemmKernels {
  int64_t tile_rows;
  int64_t panel_width;
  // Fills a part of to.data from elements of to.type.
  void (*pack_part)(const MatrixPart& part, const PackedMatrix& to);
  // The same for a whole float32 matrix.
  void (*pack)(const float* from, int64_t depth_stride, int64_t column_stride, const PackedMatrix& to);
  // Rows, columns and depth are all positive.
  void (*multiply)(const Product& product);
};

const GemmKernels& gemm_kernels(Isa isa);

// A product that rounds both operands to 16-bit numbers, for instructions that multiply more of those at once. It
// rounds the rows itself, so its callers see only floats. GemmKernels::multiply passes such products on to it.
struct LowPrecisionKernels {
  static constexpr int64_t kDepthStep = 32;

  int64_t tile_rows;
  int64_t panel_width;
  int64_t deepest_block;
  int64_t (*bytes)(const PackedMatrix& matrix);
  int64_t (*scratch_size)(const PackedMatrix& matrix, int64_t rows);
  // Fills one block of depth from a float32 matrix with the same blocks. It answers false for weights that the form
  // cannot hold, such as infinite ones.
  bool (*convert_block)(const PackedMatrix& from, int64_t block, const PackedMatrix& to);
  void (*multiply)(const Product& product);

  // Both are still without memory: a matrix in this form, and the float32 one that it is converted from.
  PackedMatrix layout(int64_t depth, int64_t columns) const {
    const int64_t block_depth = round_up(ceil_divide(depth, ceil_divide(depth, deepest_block)), kDepthStep);
    return {nullptr, depth, columns, panel_width, WeightType::Float32, block_depth, this};
  }
  PackedMatrix source_layout(int64_t depth, int64_t columns, const GemmKernels& gemm) const {
    return {nullptr, depth, columns, gemm.panel_width, WeightType::Float32, layout(depth, columns).block_depth()};
  }
};

inline int64_t PackedMatrix::bytes() const {
  return low_precision != nullptr ? low_precision->bytes(*this) : size() * element_size();
}

inline int64_t PackedMatrix::scratch_size(int64_t rows) const {
  if (low_precision != nullptr) return low_precision->scratch_size(*this, rows);
  return type == WeightType::Float32 ? 0 : block_depth() * panel_width;
}

}  // namespace ferrule::kernels
