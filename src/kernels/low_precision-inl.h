// The loops that all low-precision products share. A Format supplies the rest:
//
//   kTileRows, kColumns, kDeepestBlock   its tile, and the deepest block that it multiplies at once
//   kRowBytes, kWeightBytes              of one rounded element
//   kIsScaled                            whether a block of weights starts with a scale and an offset for each column,
//                                        and the matrix ends with a factor for each row
//   kHasIrregularRows, kWorkspaceBytes   see RoundedRows and BlockProduct
//   convert(FloatBlock, Layout, block)   rounds weights
//   round_rows(RowBlock, RoundedRows)    rounds rows, and answers whether any is irregular
//   weights_at(Layout, ...)              a vector of one row of the weights as floats, for irregular rows
//   multiply(BlockProduct)               on an object, which lives as long as one product
#if defined(FERRULE_KERNELS_LOW_PRECISION_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef FERRULE_KERNELS_LOW_PRECISION_INL_H
#undef FERRULE_KERNELS_LOW_PRECISION_INL_H
#else
#define FERRULE_KERNELS_LOW_PRECISION_INL_H
#endif

#include <algorithm>
#include <utility>

#include "kernels/low_precision.h"
#include "kernels/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ferrule::kernels::HWY_NAMESPACE {

using Words = hn::RebindToUnsigned<Floats>;
using WordVec = hn::Vec<Words>;

constexpr int64_t kDepthStep = LowPrecisionKernels::kDepthStep;
// Larger weights could overflow on their way through a product, and are refused.
constexpr float kLargestWeight = 0x1p60F;

// A matrix in the order that it is read: chunks of up to four blocks of depth, each cut into panels, each block by
// block. A chunk's rounded rows stay in the second-level cache, and one block of one panel in the first.
struct Layout {
  std::byte* data;
  int64_t block_depth;
  int64_t blocks;
  int64_t chunk_blocks;
  int64_t panels;
  int64_t block_bytes;

  std::byte* block(int64_t index, int64_t panel) const {
    const int64_t first = index - index % chunk_blocks;
    return data + (first * panels + panel * HWY_MIN(chunk_blocks, blocks - first) + index - first) * block_bytes;
  }
  int64_t weight_bytes() const { return blocks * panels * block_bytes; }
  float* factors(int64_t index) const { return reinterpret_cast<float*>(data + weight_bytes()) + index * block_depth; }
};

template <class Format>
Layout layout_of(const PackedMatrix& matrix) {
  const int64_t block_depth = matrix.block_depth();
  const int64_t blocks = matrix.blocks();
  return {static_cast<std::byte*>(matrix.data),
          block_depth,
          blocks,
          ceil_divide(blocks, ceil_divide(blocks, 4)),
          ceil_divide(matrix.columns, Format::kColumns),
          Format::kColumns * (block_depth * Format::kWeightBytes + (Format::kIsScaled ? 8 : 0))};
}

// One block of depth of a packed float32 matrix.
struct FloatBlock {
  const float* data;
  int64_t depth;
  int64_t padded_columns;

  // Zeros past either edge.
  HWY_INLINE Vec load(int64_t k, int64_t column) const {
    if (k >= depth || column >= padded_columns) return zero();
    return Whole().load(data + (column / kPanelWidth * depth + k) * kPanelWidth + column % kPanelWidth);
  }
};

// One block of depth of the rows of A.
struct RowBlock {
  const Rows& rows;
  int64_t first;
  int64_t depth;
  const float* factors;
  int64_t first_tap = rows.taps != nullptr ? first / rows.run : 0;

  // Where a row's floats lie side by side: in place if they can, and otherwise in `buffer`.
  HWY_INLINE const float* values(int64_t row, float* buffer) const {
    if (rows.taps == nullptr) return rows.data + rows.offset + row * rows.stride + first;
    const float* const* tap = rows.taps + first_tap * rows.count + row;
    int64_t offset = first - first_tap * rows.run;
    if (offset + depth <= rows.run) return *tap + rows.offset + offset;
    for (int64_t done = 0, count = 0; done < depth; done += count, tap += rows.count, offset = 0) {
      count = HWY_MIN(rows.run - offset, depth - done);
      const float* from = *tap + rows.offset + offset;
      for_vectors(count, [&](int64_t i, auto access)
                             FERRULE_INLINE { access.store(access.load(from + i), buffer + done + i); });
    }
    return buffer;
  }
};

// Calls body(k, low, high) for each two vectors of a row, which is padded with zeros to a multiple of `step`.
template <class Body>
HWY_INLINE void for_vector_pairs(const float* values, int64_t count, int64_t step, const Body& body) {
  int64_t k = 0;
  for (; k + 2 * kLanes <= count; k += 2 * kLanes) body(k, Whole().load(values + k), Whole().load(values + k + kLanes));
  const auto load_rest = [&](int64_t at) FERRULE_INLINE {
    return at < count ? Partial{HWY_MIN(count - at, kLanes)}.load(values + at) : zero();
  };
  for (; k < round_up(count, step); k += 2 * kLanes) body(k, load_rest(k), load_rest(k + kLanes));
}

// A row is irregular if rounding would spoil it: it holds an infinity or a NaN, or its size is extreme. It is then
// rounded to zeros, and multiplied in float32.
struct RoundedRows {
  std::byte* data;
  int64_t block_depth;
  float* scales;
  std::int32_t* offsets;
  bool* is_irregular;
};

HWY_INLINE bool is_irregular(float sum_of_squares, const float* values, int64_t count) {
  if (sum_of_squares > 0x1p-100F) return !(sum_of_squares < 0x1p100F);
  Vec sizes = zero();
  for_vectors(count,
              [&](int64_t i, auto access) FERRULE_INLINE { sizes = hn::Add(sizes, hn::Abs(access.load(values + i))); });
  return sum_of_lanes(sizes) != 0;
}

// One block of one panel, times all the rows.
struct BlockProduct {
  RoundedRows rows;
  int64_t row_count;
  int64_t depth;
  const std::byte* weights;
  const std::byte* next_weights;  // to prefetch
  std::byte* workspace;

  float* sums;  // those of the chunk's earlier blocks, in rows of Format::kColumns
  bool has_sums;
  bool is_last;  // of its chunk, so that the sums go to `output`

  Target output;
  Epilogue epilogue;  // without an activation

  // Moves rows of `sums` to the output.
  template <int64_t kColumns>
  HWY_INLINE void finish(int64_t first, int64_t last) const {
    const Finisher finisher(epilogue, output.data);
    const float* from = sums;
    const Target to = output;
    for (int64_t row = first; row < last; ++row) {
      for_vectors(to.columns, [&](int64_t i, auto access) FERRULE_INLINE {
        const Vec sum = hn::Add(Whole().load(from + row * kColumns + i), finisher.start(i, access));
        finisher.store(sum, row * to.row_stride + i, access);
      });
    }
  }
};

// Where the parts of Product::scratch lie, in bytes.
template <class Format>
struct Scratch {
  Scratch(const Layout& layout, int64_t row_count)
      : rows(round_up(row_count, 32)),
        block_depth(layout.block_depth),
        block_bytes(rows * (block_depth * Format::kRowBytes + 10)),
        sums(layout.chunk_blocks * block_bytes),
        workspace(sums + rows * Format::kColumns * 4) {}

  RoundedRows rounded(std::byte* scratch, int64_t index) const {
    std::byte* first = scratch + index * block_bytes;
    auto* scales = reinterpret_cast<float*>(first + rows * block_depth * Format::kRowBytes);
    return {first, block_depth, scales, reinterpret_cast<std::int32_t*>(scales + rows),
            reinterpret_cast<bool*>(scales + 2 * rows)};
  }

  int64_t rows;
  int64_t block_depth;
  int64_t block_bytes;
  int64_t sums;
  int64_t workspace;
};

template <class Format>
HWY_NOINLINE void add_irregular_rows(const RowBlock& source, BlockProduct& product) {
  if (!std::exchange(product.has_sums, true)) std::fill_n(product.sums, product.row_count * Format::kColumns, 0.0F);
  float buffer[Format::kDeepestBlock];
  for (int64_t row = 0; row < product.row_count; ++row) {
    if (!product.rows.is_irregular[row]) continue;
    const float* values = source.values(row, buffer);
    float* sums = product.sums + row * Format::kColumns;
    for (int64_t column = 0; column < Format::kColumns; column += kLanes) {
      Vec sum = Whole().load(sums + column);
      for (int64_t k = 0; k < source.depth; ++k) {
        sum = hn::MulAdd(splat(values[k]), Format::weights_at(product.weights, source.factors, k, column), sum);
      }
      Whole().store(sum, sums + column);
    }
  }
}

// The residual and the bias join the first chunk's sums, each later chunk adds to the output, and the last one clamps.
HWY_INLINE Epilogue chunk_epilogue(const Product& product, bool is_first, bool is_last) {
  Epilogue epilogue = is_last ? product.epilogue : Epilogue();
  epilogue.bias = is_first ? product.epilogue.bias : nullptr;
  epilogue.residual = is_first ? product.epilogue.residual : product.c;
  return epilogue;
}

template <class Format>
void multiply_low_precision(const Product& product) {
  const Layout layout = layout_of<Format>(product.b);
  const Scratch<Format> parts(layout, product.a.count);
  auto* scratch = reinterpret_cast<std::byte*>(product.scratch);
  const auto row_block = [&](int64_t block) {
    const int64_t first = block * layout.block_depth;
    return RowBlock{product.a, first, HWY_MIN(layout.block_depth, product.b.depth - first),
                    Format::kIsScaled ? layout.factors(block) : nullptr};
  };
  Activator activator{
      product.epilogue, {product.c, product.c_stride, product.a.count, product.last_column}, product.first_column};
  Format format;
  BlockProduct part{};
  part.row_count = product.a.count;
  part.sums = reinterpret_cast<float*>(scratch + parts.sums);
  part.workspace = scratch + parts.workspace;
  for (int64_t first = 0; first < layout.blocks; first += layout.chunk_blocks) {
    const int64_t count = HWY_MIN(layout.chunk_blocks, layout.blocks - first);
    const bool is_last_chunk = first + count == layout.blocks;
    bool has_irregular[4] = {};
    for (int64_t i = 0; i < count; ++i) {
      has_irregular[i] = Format::round_rows(row_block(first + i), parts.rounded(scratch, i));
    }
    const Epilogue epilogue = chunk_epilogue(product, first == 0, is_last_chunk);
    part.weights = layout.block(first, product.first_column / Format::kColumns);
    for (int64_t column = product.first_column; column < product.last_column; column += Format::kColumns) {
      const int64_t width = HWY_MIN(Format::kColumns, product.last_column - column);
      part.output = {product.c + column, product.c_stride, product.a.count, width};
      part.epilogue = epilogue.at(column, column);
      for (int64_t i = 0; i < count; ++i, part.weights += layout.block_bytes) {
        part.rows = parts.rounded(scratch, i);
        part.depth = HWY_MIN(layout.block_depth, product.b.depth - (first + i) * layout.block_depth);
        part.has_sums = i > 0;
        part.is_last = i + 1 == count;
        part.next_weights = part.weights + layout.block_bytes;
        if constexpr (Format::kHasIrregularRows) {
          if (has_irregular[i]) add_irregular_rows<Format>(row_block(first + i), part);
        }
        format.multiply(part);
      }
      if (is_last_chunk) activator.reach(column + width);
    }
  }
}

template <class Format>
constexpr LowPrecisionKernels kLowPrecisionTable{
    Format::kTileRows,
    Format::kColumns,
    Format::kDeepestBlock,
    [](const PackedMatrix& matrix) {
      const Layout layout = layout_of<Format>(matrix);
      return layout.weight_bytes() + (Format::kIsScaled ? layout.blocks * layout.block_depth * 4 : 0);
    },
    [](const PackedMatrix& matrix, int64_t rows) {
      return (Scratch<Format>(layout_of<Format>(matrix), rows).workspace + Format::kWorkspaceBytes) / 4;
    },
    [](const PackedMatrix& from, int64_t block, const PackedMatrix& to) {
      const int64_t first = block * from.block_depth();
      const FloatBlock source{static_cast<const float*>(from.data) + first * from.padded_columns(),
                              HWY_MIN(from.block_depth(), from.depth - first), from.padded_columns()};
      return Format::convert(source, layout_of<Format>(to), block);
    },
    multiply_low_precision<Format>};

// The nearest bfloat16, with ties to even, in the high half of each lane. The low half is not cleared.
HWY_INLINE WordVec rounded_to_bfloat16(Vec x) {
  const WordVec bits = hn::BitCast(Words(), x);
  const WordVec odd = hn::And(hn::ShiftRight<16>(bits), hn::Set(Words(), 1));
  const WordVec rounded = hn::Add(hn::Add(bits, hn::Set(Words(), 0x7FFF)), odd);
  return hn::IfThenElse(hn::RebindMask(Words(), hn::IsNaN(x)), hn::Set(Words(), 0x7FC00000), rounded);
}

HWY_INLINE WordVec high_halves(WordVec words) {
  return hn::And(words, hn::Set(Words(), 0xFFFF0000U));
}

HWY_INLINE WordVec load_words(const std::byte* from) {
  return hn::LoadU(Words(), reinterpret_cast<const std::uint32_t*>(from));
}

HWY_INLINE void store_words(WordVec words, std::byte* to) {
  hn::StoreU(words, Words(), reinterpret_cast<std::uint32_t*>(to));
}

}  // namespace ferrule::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
