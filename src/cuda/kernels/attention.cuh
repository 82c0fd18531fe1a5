// Attention with an online softmax, in float32. A block takes 16 rows of queries and goes through their keys 32 at a
// time: each warp has four of the rows, and each lane one key's scores and then four columns of the result.
#pragma once

#include "cuda/kernels/common.cuh"

namespace ferrule::cuda::body {

using Attention = AttentionArguments;
using AttentionStarts = Offsets<Attention::kItem + 1>;

DEVICE int offset_in(const Attention& p, const AttentionStarts& starts, int tensor, int row, int column) {
  const Attention::Matrices& matrices = p.tensors[tensor];
  return starts.of[tensor] + row % p.group * matrices.group_stride + row / p.group * matrices.row_stride +
         column * matrices.column_stride;
}

DEVICE void write_attended(const Attention& p, const AttentionStarts& starts, int row, int column, float sum,
                           float total) {
  using EmptyRows = Attention::EmptyRows;
  const bool is_zero = p.keys == 0 || (p.empty_rows == EmptyRows::Zero && !(total > 0)) ||
                       (p.empty_rows == EmptyRows::ZeroIfMasked && total == 0);
  static_cast<float*>(const_cast<void*>(p.tensors[p.kResult].data))[offset_in(p, starts, p.kResult, row, column)] =
      is_zero ? 0 : sum / total;
}

// While every score is minus infinity, there is nothing to subtract.
DEVICE float weight_of(float score, float largest) {
  return expf(score - (largest == -INFINITY ? 0 : largest));
}

class AttentionTile {
 public:
  DEVICE explicit AttentionTile(const Attention& arguments) : p(arguments), rows(p.group * p.queries) {
    int index = block();
    first_column = take(index, blocks_of(p.columns, kAttentionColumns)) * kAttentionColumns;
    first_row = take(index, blocks_of(rows, kAttentionRows)) * kAttentionRows;
    split = take(index, p.splits);
    matrix = index;
    starts = offsets_at(p.batch, matrix);
    // A length that is too large has been reported already.
    const int last = p.last_positions != nullptr ? lesser(p.last_positions[starts.of[p.kItem]], p.keys - 1) : 0;
    first_position = p.last_positions != nullptr ? greater(last, p.queries - 1) - (p.queries - 1) : p.first_position;
  }

  DEVICE void run() {
    const int end = lesser(end_of(lesser(first_row + kAttentionRows, rows) - 1), (split + 1) * p.split_keys);
    for (int first_key = greater(begin_of(first_row), split * p.split_keys); first_key < end; first_key += kWarp) {
      float scores[kOwnRows] = {};
      for (int depth = 0; depth < p.depth; depth += kChunk) add_products(first_key, end, depth, scores);
      weigh(first_key + lane(), end, scores);
      mix(first_key, end);
    }
    write();
  }

 private:
  static constexpr int kOwnRows = kAttentionRows / (kAttentionThreads / kWarp);
  static constexpr int kOwnColumns = kAttentionColumns / kWarp;
  static constexpr int kChunk = 64;
  static constexpr float kUnseen = -1;

  struct Memory {
    float queries[kAttentionRows][kChunk];
    float keys[kWarp][kChunk + 1];
    float values[kWarp][kAttentionColumns];
    float weights[kAttentionRows][kWarp];
  };

  DEVICE static int own_row(int i) { return warp() * kOwnRows + i; }
  DEVICE int begin_of(int row) const { return greater(first_position + row / p.group - p.left_reach, 0); }
  DEVICE int end_of(int row) const {
    const int position = first_position + row / p.group;
    return p.right_reach >= p.keys - position ? p.keys : position + p.right_reach + 1;
  }
  DEVICE float cached(int tensor, int key, int column) const {
    const Attention::Matrices& matrices = p.tensors[tensor];
    return real_at(matrices.data, p.has_half_cache,
                   starts.of[tensor] + key * matrices.row_stride + column * matrices.column_stride);
  }
  template <class T>
  DEVICE T given(int tensor, int row, int column) const {
    return static_cast<const T*>(p.tensors[tensor].data)[offset_in(p, starts, tensor, row, column)];
  }

  DEVICE void add_products(int first_key, int end, int depth, float (&scores)[kOwnRows]) const {
    Memory& memory = shared<Memory>();
    const int size = lesser(kChunk, p.depth - depth);
    __syncthreads();
    for (int i = thread(); i < kWarp * size; i += kAttentionThreads) {
      const int line = i / size;
      memory.keys[line][i % size] = line < end - first_key ? cached(p.kKey, first_key + line, depth + i % size) : 0;
      if (line < kAttentionRows)
        memory.queries[line][i % size] =
            line < rows - first_row ? given<float>(p.kQuery, first_row + line, depth + i % size) : 0;
    }
    __syncthreads();
    for (int d = 0; d < size; ++d) {
      const float key = memory.keys[lane()][d];
#pragma unroll
      for (int i = 0; i < kOwnRows; ++i) scores[i] += memory.queries[own_row(i)][d] * key;
    }
  }

  DEVICE float masked(float product, int row, int key) const {
    float score = product * p.scale;
    if (p.softcap > 0) score = p.softcap * tanhf(score / p.softcap);
    if (p.tensors[p.kKeep].data != nullptr && given<std::uint8_t>(p.kKeep, row, key) == 0)
      score = p.does_keep_hide ? -INFINITY : 0;
    if (p.tensors[p.kMask].data != nullptr) score += given<float>(p.kMask, row, key / p.inner_width);
    if (p.tensors[p.kInnerMask].data != nullptr) score += given<float>(p.kInnerMask, row, key % p.inner_width);
    return score;
  }

  DEVICE void weigh(int key, int end, const float (&products)[kOwnRows]) {
    __syncwarp();
#pragma unroll
    for (int i = 0; i < kOwnRows; ++i) {
      const int row = first_row + own_row(i);
      const bool is_seen = row < rows && key < end && key >= begin_of(row) && key < end_of(row);
      const float score = is_seen ? masked(products[i], row, key) : -INFINITY;
      const float top = fmaxf(largest[i], warp_largest(score));
      const float fading = weight_of(largest[i], top);
      const float weight = weight_of(score, top);
      largest[i] = top;
      totals[i] = totals[i] * fading + weight;
#pragma unroll
      for (int column = 0; column < kOwnColumns; ++column) sums[i][column] *= fading;
      shared<Memory>().weights[own_row(i)][lane()] = is_seen ? weight : kUnseen;
    }
  }

  // A key that a row does not see may hold anything, NaN included.
  DEVICE void mix(int first_key, int end) {
    Memory& memory = shared<Memory>();
    const int count = lesser(kWarp, end - first_key);
    const int width = lesser(kAttentionColumns, p.columns - first_column);
    __syncthreads();
    for (int i = thread(); i < count * width; i += kAttentionThreads)
      memory.values[i / width][i % width] = cached(p.kValue, first_key + i / width, first_column + i % width);
    __syncthreads();
    for (int key = 0; key < count; ++key) {
#pragma unroll
      for (int column = 0; column < kOwnColumns; ++column) {
        if (column * kWarp + lane() >= width) continue;
        const float value = memory.values[key][column * kWarp + lane()];
#pragma unroll
        for (int i = 0; i < kOwnRows; ++i) {
          const float weight = memory.weights[own_row(i)][key];
          if (weight != kUnseen) sums[i][column] += weight * value;
        }
      }
    }
  }

  DEVICE void write() const {
#pragma unroll
    for (int i = 0; i < kOwnRows; ++i) {
      const int row = first_row + own_row(i);
      const float total = warp_sum(totals[i]);
      if (row >= rows) continue;
      const int partial = ((matrix * rows + row) * p.splits + split) * (p.columns + 2);
      if (p.splits > 1 && first_column == 0 && lane() < 2)
        p.partial[partial + p.columns + lane()] = lane() == 0 ? largest[i] : total;
#pragma unroll
      for (int own = 0; own < kOwnColumns; ++own) {
        const int column = first_column + own * kWarp + lane();
        if (column >= p.columns) continue;
        if (p.splits > 1) {
          p.partial[partial + column] = sums[i][own];
        } else {
          write_attended(p, starts, row, column, sums[i][own], total);
        }
      }
    }
  }

  const Attention& p;
  int rows, first_row, first_column, split, matrix, first_position;
  AttentionStarts starts;
  float largest[kOwnRows] = {-INFINITY, -INFINITY, -INFINITY, -INFINITY};
  float totals[kOwnRows] = {};  // of this lane's keys
  float sums[kOwnRows][kOwnColumns] = {};
};

DEVICE void attend(const Attention& p) {
  AttentionTile(p).run();
}

DEVICE void finish_attention(const Attention& p) {
  int index = element_of(p.batches * p.group * p.queries * p.columns);
  if (index < 0) return;
  const int column = take(index, p.columns);
  const int stride = p.columns + 2;
  const float* parts = p.partial + index * p.splits * stride;
  float largest = -INFINITY;
  for (int split = 0; split < p.splits; ++split) largest = fmaxf(largest, parts[split * stride + p.columns]);
  float sum = 0;
  float total = 0;
  for (int split = 0; split < p.splits; ++split) {
    const float fading = weight_of(parts[split * stride + p.columns], largest);
    sum += fading * parts[split * stride + column];
    total += fading * parts[split * stride + p.columns + 1];
  }
  const int row = take(index, p.group * p.queries);
  write_attended(p, offsets_at(p.batch, index), row, column, sum, total);
}

}  // namespace ferrule::cuda::body
