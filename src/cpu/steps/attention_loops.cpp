#include "cpu/steps/attention_loops.h"

namespace ferrule::cpu {

AttentionLoops::AttentionLoops(const Machine& machine, const Sizes& sizes, int workers, ScratchLayout scratch)
    : machine_(machine),
      sizes_(sizes),
      keys_(machine.packed(sizes.depth, sizes.keys)),
      values_(machine.packed(sizes.keys, sizes.value_size)),
      // One cache line more, so that rows of 1,024 scores do not all fall into the same sets of the cache.
      score_stride_(keys_.padded_columns() + 16) {
  // The scores of a band take about 128 KB, but a band is tall enough to pay for streaming the keys and values.
  const int64_t tallest = std::clamp<int64_t>(32768 / score_stride_, 24, 144);
  const int64_t even = ceil_divide(sizes.queries, ceil_divide(sizes.queries, tallest));
  band_rows_ = std::min(sizes.queries, round_up(even, machine.gemm.tile_rows));
  packed_keys_ = scratch.add(keys_.size(), workers);
  packed_values_ = scratch.add(values_.size(), workers);
  scores_ = scratch.add(checked_multiply(band_rows_, score_stride_), workers);
  mask_row_ = scratch.add(sizes.keys, workers);
  factors_ = scratch.add(band_rows_, workers);
}

float AttentionLoops::weigh(float* scores, KeyRange range, kernels::SoftmaxRow softmax) const {
  const int64_t first = std::clamp<int64_t>(range.first, 0, sizes_.keys);
  const int64_t last = std::clamp(range.last, first, sizes_.keys);
  if (softmax.mask != nullptr) softmax.mask += first;
  std::fill(scores, scores + first, 0.0F);
  std::fill(scores + last, scores + sizes_.keys, 0.0F);
  return first < last ? machine_.rows.exponentiate(scores + first, last - first, softmax, scores + first) : 1;
}

void AttentionLoops::multiply_band(const kernels::Rows& a, const Matrix<const float>& b,
                                   const kernels::PackedMatrix& packed, const float*& packed_from, float* c,
                                   int64_t c_stride) const {
  // A decoder's one query would use the packed form once.
  if (sizes_.queries == 1 && b.column_stride == 1) {
    return machine_.reductions.mix(a.data, b.data, b.row_stride, packed.depth, packed.columns, c);
  }
  if (sizes_.queries == 1 && b.row_stride == 1) {
    return machine_.reductions.project(a.data, b.data, b.column_stride, packed.columns, packed.depth, c);
  }
  if (std::exchange(packed_from, b.data) != b.data) machine_.gemm.pack(b.data, b.row_stride, b.column_stride, packed);
  machine_.gemm.multiply({a, packed, c, c_stride});
}

void AttentionLoops::run(FunctionRef<Head(int64_t)> head_at, FunctionRef<KeyRange(int64_t, int64_t)> visible,
                         const kernels::SoftmaxRow& softmax, Workers& workers, std::byte* scratch) const {
  const int64_t bands = ceil_divide(sizes_.queries, band_rows_);
  const double cost = static_cast<double>(band_rows_ + 8) * static_cast<double>(keys_.size() + values_.size()) / 8;
  workers.for_ranges(sizes_.heads * bands, cost, [&](int64_t first, int64_t last, int worker) {
    kernels::PackedMatrix keys = keys_;
    kernels::PackedMatrix values = values_;
    keys.data = packed_keys_.in(scratch, worker);
    values.data = packed_values_.in(scratch, worker);
    float* scores = scores_.in(scratch, worker);
    float* mask_row = mask_row_.in(scratch, worker);
    float* factors = factors_.in(scratch, worker);
    const kernels::BinaryKernel multiply = machine_.elementwise.binary(kernels::Binary::Mul);
    const kernels::BinaryKernel add = machine_.elementwise.binary(kernels::Binary::Add);
    // The bands of a head, and the heads of a group, share their packed keys and values.
    const float* packed_keys = nullptr;
    const float* packed_values = nullptr;
    for (int64_t item = first; item < last; ++item) {
      const Head head = head_at(item / bands);
      const int64_t top = item % bands * band_rows_;
      const int64_t rows = std::min(band_rows_, sizes_.queries - top);
      multiply_band({rows, &head.queries.at(top, 0), head.queries.row_stride}, head.keys, keys, packed_keys, scores,
                    score_stride_);
      kernels::SoftmaxRow options = softmax;
      for (int64_t row = 0; row < rows; ++row) {
        if (head.mask.data != nullptr) options.mask = &head.mask.at(top + row, 0);
        if (const int64_t width = sizes_.mask_width; width > 0) {
          add({options.mask, 1, true}, {&head.inner_mask.at(top + row, 0)},
              {mask_row, width, sizes_.keys / width, width});
          options.mask = mask_row;
        }
        factors[row] = weigh(scores + row * score_stride_, visible(item / bands, top + row), options);
      }
      const kernels::Target result{&head.result.at(top, 0), head.result.row_stride, rows, sizes_.value_size};
      multiply_band({rows, scores, score_stride_}, head.values, values, packed_values, result.data, result.row_stride);
      multiply({result.data, result.row_stride}, {factors, 1, true}, result);
    }
  });
}

}  // namespace ferrule::cpu
