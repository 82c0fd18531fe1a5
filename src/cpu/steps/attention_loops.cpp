#include "cpu/steps/attention_loops.h"
#include "kernels/reductions.h"
#include "kernels/rows.h"

#include <cmath>
#include <cstring>
#include <limits>

namespace ferrule::cpu {
namespace {

// Zeroes the scores whose flag is 0. Masks have long runs of one value, so it looks at eight flags at once.
void drop_scores(float* scores, int64_t count, const std::uint8_t* keep, int64_t keep_stride) {
  if (keep_stride == 0) {
    if (*keep == 0) std::fill_n(scores, count, 0.0F);
    return;
  }
  constexpr std::uint64_t kAllTrue = 0x0101010101010101;
  const auto drop_each = [&](int64_t first, int64_t last) {
    for (int64_t key = first; key < last; ++key) scores[key] = keep[key] != 0 ? scores[key] : 0;
  };
  int64_t key = 0;
  for (; key + 8 <= count; key += 8) {
    std::uint64_t flags = 0;
    std::memcpy(&flags, keep + key, sizeof(flags));
    if (flags == 0) {
      std::fill_n(scores + key, 8, 0.0F);
    } else if (flags != kAllTrue) {
      drop_each(key, key + 8);
    }
  }
  drop_each(key, count);
}

void drop_masked_scores(float* scores, int64_t count, const float* mask) {
  for (int64_t key = 0; key < count; ++key) {
    if (mask[key] == -std::numeric_limits<float>::infinity()) scores[key] = 0;
  }
}

// The scores of a band take about 128 KB, but a band is tall enough to pay for streaming the keys and values.
int64_t band_rows_for(const Machine& machine, int64_t queries, int64_t score_stride) {
  const int64_t tallest = std::clamp<int64_t>(32768 / score_stride, 24, 144);
  const int64_t even = ceil_divide(queries, ceil_divide(queries, tallest));
  return std::min(queries, round_up(even, machine.fast != nullptr ? machine.fast->tile_rows : machine.gemm.tile_rows));
}

}  // namespace

AttentionLoops::AttentionLoops(const Machine& machine, const Sizes& sizes, int workers, ScratchLayout scratch)
    : machine_(machine),
      sizes_(sizes),
      // One cache line more, so that rows of 1,024 scores do not all fall into the same sets of the cache.
      score_stride_(round_up(sizes.keys, machine.gemm.panel_width) + 16),
      band_rows_(band_rows_for(machine, sizes.queries, score_stride_)),
      keys_(machine, {sizes.depth, sizes.keys, sizes.queries, band_rows_}, workers, workers, scratch),
      values_(machine, {sizes.keys, sizes.value_size, sizes.queries, band_rows_}, workers, workers, scratch) {
  scores_ = scratch.add(checked_multiply(band_rows_, score_stride_), workers);
  mask_row_ = scratch.add(sizes.keys, workers);
  factors_ = scratch.add(band_rows_, workers);
}

KeyRange AttentionLoops::clamped(KeyRange range) const {
  const int64_t first = std::clamp<int64_t>(range.first, 0, sizes_.keys);
  return {first, std::clamp(range.last, first, sizes_.keys)};
}

void AttentionLoops::mix_visible(const float* weights, const Matrix<const float>& values, KeyRange range,
                                 float* result) const {
  const auto [first, last] = clamped(range);
  if (first == last) {
    std::fill_n(result, sizes_.value_size, 0.0F);
  } else if (last - first < sizes_.keys) {
    machine_.reductions.mix(weights + first, &values.at(first, 0), values.row_stride, last - first, sizes_.value_size,
                            result);
  }
}

float AttentionLoops::weigh(float* scores, KeyRange range, kernels::SoftmaxRow softmax) const {
  const auto [first, last] = clamped(range);
  if (softmax.mask != nullptr) softmax.mask += first;
  std::fill(scores, scores + first, 0.0F);
  std::fill(scores + last, scores + sizes_.keys, 0.0F);
  return first < last ? machine_.rows.exponentiate(scores + first, last - first, softmax, scores + first) : 1;
}

void AttentionLoops::multiply_band(const kernels::Rows& a, const Matrix<const float>& b, int64_t depth, Packed& packed,
                                   const kernels::Target& c) const {
  // A decoder's one query would use the packed form once.
  if (sizes_.queries == 1 && b.column_stride == 1) {
    return machine_.reductions.mix(a.data, b.data, b.row_stride, depth, c.columns, c.data);
  }
  if (sizes_.queries == 1 && b.row_stride == 1) {
    return machine_.reductions.project(a.data, b.data, b.column_stride, c.columns, depth, c.data);
  }
  if (std::exchange(packed.source, b.data) != b.data) {
    packed.matrix = packed.operand.pack(b.data, b.row_stride, b.column_stride, packed.scratch, packed.worker);
  }
  machine_.gemm.multiply({.a = a,
                          .b = packed.matrix,
                          .c = c.data,
                          .c_stride = c.row_stride,
                          .scratch = packed.operand.product_scratch(packed.scratch, packed.worker)});
}

void AttentionLoops::run(FunctionRef<Head(int64_t)> head_at, FunctionRef<KeyRange(int64_t, int64_t)> visible,
                         const kernels::SoftmaxRow& softmax, Workers& workers, std::byte* scratch) const {
  const int64_t bands = ceil_divide(sizes_.queries, band_rows_);
  const double cost = static_cast<double>(band_rows_ + 8) * static_cast<double>(score_stride_) *
                      static_cast<double>(sizes_.depth + sizes_.value_size) / 8;
  workers.for_ranges(sizes_.heads * bands, cost, [&](int64_t first, int64_t last, int worker) {
    Packed keys{keys_, scratch, worker};
    Packed values{values_, scratch, worker};
    float* scores = scores_.in(scratch, worker);
    float* mask_row = mask_row_.in(scratch, worker);
    float* factors = factors_.in(scratch, worker);
    const kernels::BinaryKernel multiply = machine_.elementwise.binary(kernels::Binary::Mul);
    const kernels::BinaryKernel add = machine_.elementwise.binary(kernels::Binary::Add);
    for (int64_t item = first; item < last; ++item) {
      const Head head = head_at(item / bands);
      const int64_t top = item % bands * band_rows_;
      const int64_t rows = std::min(band_rows_, sizes_.queries - top);
      // Answers whether every row's weights are numbers.
      const auto weigh_band = [&](bool drops_masked) {
        multiply_band({rows, &head.queries.at(top, 0), head.queries.row_stride}, head.keys, sizes_.depth, keys,
                      {scores, score_stride_, rows, sizes_.keys});
        kernels::SoftmaxRow options = softmax;
        bool has_nan = false;
        for (int64_t row = 0; row < rows; ++row) {
          float* row_scores = scores + row * score_stride_;
          if (head.mask.data != nullptr) options.mask = &head.mask.at(top + row, 0);
          if (const int64_t width = sizes_.mask_width; width > 0) {
            add({options.mask, 1, true}, {&head.inner_mask.at(top + row, 0)},
                {mask_row, width, sizes_.keys / width, width});
            options.mask = mask_row;
          }
          if (head.keep.data != nullptr) {
            drop_scores(row_scores, sizes_.keys, &head.keep.at(top + row, 0), head.keep.column_stride);
          }
          if (drops_masked) drop_masked_scores(row_scores, sizes_.keys, options.mask);
          factors[row] = weigh(row_scores, visible(item / bands, top + row), options);
          has_nan |= std::isnan(factors[row]);
        }
        return !has_nan;
      };
      // Adding minus infinity masks every score but NaN and infinity, so only those need the second, slower pass.
      if (!weigh_band(false) && softmax.zero_if_masked && head.mask.data != nullptr) weigh_band(true);
      const kernels::Target result{&head.result.at(top, 0), head.result.row_stride, rows, sizes_.value_size};
      multiply_band({rows, scores, score_stride_}, head.values, sizes_.keys, values, result);
      // A value that is not finite spoils its column in every row, even with a weight of 0. So one row tells.
      if (!std::isfinite(machine_.reductions.sum(result.data, sizes_.value_size))) {
        for (int64_t row = 0; row < rows; ++row) {
          mix_visible(scores + row * score_stride_, head.values, visible(item / bands, top + row),
                      &head.result.at(top + row, 0));
        }
      }
      multiply({result.data, result.row_stride}, {factors, 1, true}, result);
    }
  });
}

}  // namespace ferrule::cpu
