// Matrix products and convolutions. A block takes a square tile of the result, a step of the depth at a time: while it
// multiplies one step from shared memory, the next is on its way into registers.
#pragma once

#include "cuda/kernels/functions.cuh"
#include "cuda/kernels/operands.cuh"

namespace ferrule::cuda::body {

using Product = ProductArguments;

enum class Arithmetic { Float32, Tf32, Float16 };

DEVICE void write_result(const Product& p, const Offsets<4>& starts, int row, int column, float sum) {
  const int offset = starts.of[Product::kY] + row * p.y_stride + column;
  sum *= p.scale;
  if (p.bias != nullptr) sum += p.bias[starts.of[Product::kBias] + column];
  if (p.residual != nullptr) sum += p.residual[offset];
  p.y[offset] = activated(p.activation, sum);
}

template <Arithmetic kArithmetic, int kSize>
class Tile {
 public:
  DEVICE explicit Tile(const Product& arguments) : p(arguments) {
    int index = block();
    first_column = take(index, blocks_of(p.columns, kSize)) * kSize;
    first_row = take(index, blocks_of(p.rows, kSize)) * kSize;
    matrix = take(index, p.batches);
    split = index;
    starts = offsets_at(p.batch, matrix);
#pragma unroll
    for (int i = 0; i < kLoads; ++i) places[i] = place_of_row(p, first_row + loaded_line(i));
  }

  DEVICE void run() {
    const int first = split * p.split_depth;
    const int end = first + lesser(p.split_depth, p.depth - first);
    // The first turn only reads, so that the readers' code is there once.
    for (int depth = first - kDepthStep; depth < end; depth += kDepthStep) {
      if (end - depth > kDepthStep) read_step(depth + kDepthStep);
      if (depth >= first) multiply_step();
      __syncthreads();
      if (end - depth > kDepthStep) share_step();
      __syncthreads();
    }
    write();
  }

 private:
  static constexpr int kWarpsAcross = kSize == 128 ? 4 : 2;
  static constexpr int kWarps = 2 * kWarpsAcross;
  // A warp's part of the tile, in pieces of 16 by 8.
  static constexpr int kDown = kSize / 2 / 16;
  static constexpr int kAcross = kSize / kWarpsAcross / 8;
  static constexpr int kLinesAtOnce = kWarps * kWarp / (kDepthStep / 4);
  static constexpr int kLoads = kSize / kLinesAtOnce;
  static constexpr int kWords = kArithmetic == Arithmetic::Float16 ? kDepthStep / 2 : kDepthStep;

  // The padding puts the words of a warp's fragment in different banks.
  using Lines = std::uint32_t[kSize][kWords + 4];
  union alignas(16) Memory {
    struct {
      Lines a, b;
    } step;
    float sums[kWarps][16][8 * kAcross + 1];
  };
  struct alignas(16) Words {
    std::uint32_t at[4];
  };

  DEVICE static int loaded_line(int load) { return load * kLinesAtOnce + thread() / (kDepthStep / 4); }
  DEVICE static int loaded_depth() { return thread() % (kDepthStep / 4) * 4; }
  DEVICE static int warp_row() { return warp() / kWarpsAcross * 16 * kDown; }
  DEVICE static int warp_column() { return warp() % kWarpsAcross * 8 * kAcross; }

  DEVICE void read_step(int depth) {
#pragma unroll
    for (int i = 0; i < kLoads; ++i) {
      next_a[i] = read_a(p, p.a + starts.of[Product::kA], places[i], depth + loaded_depth());
      next_b[i] = read_b(p, starts.of[Product::kB], first_column + loaded_line(i), depth + loaded_depth());
    }
  }

  DEVICE static void share(std::uint32_t* line, const Float4& values) {
    if constexpr (kArithmetic == Arithmetic::Float16) {
      std::uint64_t halves = 0;
#pragma unroll
      for (int i = 0; i < 4; ++i) halves |= std::uint64_t{to_half(values.at[i])} << (16 * i);
      store_wide(line + loaded_depth() / 2, halves);
    } else {
      Words words;
#pragma unroll
      for (int i = 0; i < 4; ++i)
        words.at[i] = kArithmetic == Arithmetic::Tf32 ? to_tf32(values.at[i]) : __float_as_uint(values.at[i]);
      store_wide(line + loaded_depth(), words);
    }
  }

  DEVICE void share_step() const {
#pragma unroll
    for (int i = 0; i < kLoads; ++i) {
      share(shared<Memory>().step.a[loaded_line(i)], next_a[i]);
      share(shared<Memory>().step.b[loaded_line(i)], next_b[i]);
    }
  }

  DEVICE void multiply_step() {
    const auto* a = shared<Memory>().step.a + warp_row() + lane() / 4;
    const auto* b = shared<Memory>().step.b + warp_column();
    if constexpr (kArithmetic == Arithmetic::Float32) {
      multiply_floats(a, b + lane() % 4 * 2);
    } else {
      multiply_fragments(a, b + lane() / 4);
    }
  }

  // A lane keeps the same sums as on the tensor cores.
  DEVICE void multiply_floats(const std::uint32_t (*a)[kWords + 4], const std::uint32_t (*b)[kWords + 4]) {
#pragma unroll 4
    for (int word = 0; word < kWords; ++word) {
#pragma unroll
      for (int piece = 0; piece < kDown * kAcross; ++piece) {
#pragma unroll
        for (int i = 0; i < 4; ++i) {
          sums[piece / kAcross][piece % kAcross][i] += __uint_as_float(a[piece / kAcross * 16 + i / 2 * 8][word]) *
                                                       __uint_as_float(b[piece % kAcross * 8 + i % 2][word]);
        }
      }
    }
  }

  DEVICE void multiply_fragments(const std::uint32_t (*a)[kWords + 4], const std::uint32_t (*b)[kWords + 4]) {
#pragma unroll
    for (int first = 0; first < kWords; first += 8) {
      const int word = first + lane() % 4;
#pragma unroll
      for (int down = 0; down < kDown; ++down) {
        const std::uint32_t left[4] = {a[16 * down][word], a[16 * down + 8][word], a[16 * down][word + 4],
                                       a[16 * down + 8][word + 4]};
#pragma unroll
        for (int across = 0; across < kAcross; ++across) {
          const std::uint32_t right[2] = {b[8 * across][word], b[8 * across][word + 4]};
          if constexpr (kArithmetic == Arithmetic::Tf32) {
            multiply_tf32(sums[down][across], left, right);
          } else {
            multiply_halves(sums[down][across], left, right);
          }
        }
      }
    }
  }

  // Through shared memory, 16 rows at a time, so that neighbouring lanes write neighbouring elements.
  DEVICE void write() const {
    auto& own = shared<Memory>().sums[warp()];
#pragma unroll
    for (int down = 0; down < kDown; ++down) {
#pragma unroll
      for (int i = 0; i < 4 * kAcross; ++i)
        own[lane() / 4 + i / 2 % 2 * 8][i / 4 * 8 + lane() % 4 * 2 + i % 2] = sums[down][i / 4][i % 4];
      __syncwarp();
#pragma unroll 1
      for (int i = lane(); i < 16 * 8 * kAcross; i += kWarp) {
        const int row = first_row + warp_row() + 16 * down + i / (8 * kAcross);
        const int column = first_column + warp_column() + i % (8 * kAcross);
        const float sum = own[i / (8 * kAcross)][i % (8 * kAcross)];
        if (row >= p.rows || column >= p.columns) continue;
        if (p.splits > 1) {
          p.partial[((split * p.batches + matrix) * p.rows + row) * p.columns + column] = sum;
        } else {
          write_result(p, starts, row, column, sum);
        }
      }
      __syncwarp();
    }
  }

  const Product& p;
  int first_row, first_column, matrix, split;
  Offsets<4> starts;
  RowPlace places[kLoads];
  Float4 next_a[kLoads], next_b[kLoads];
  float sums[kDown][kAcross][4] = {};
};

#define PRODUCT(name, arithmetic, size)                   \
  DEVICE void product_##name##_##size(const Product& p) { \
    Tile<Arithmetic::arithmetic, size>(p).run();          \
  }
#define PRODUCTS(name, arithmetic) \
  PRODUCT(name, arithmetic, 32) PRODUCT(name, arithmetic, 64) PRODUCT(name, arithmetic, 128)
PRODUCTS(float32, Float32)
PRODUCTS(tf32, Tf32)
PRODUCTS(float16, Float16)

// The splits are added in order, so a result does not depend on timing.
DEVICE void finish_product(const Product& p) {
  const int count = p.batches * p.rows * p.columns;
  int index = element_of(count);
  if (index < 0) return;
  float sum = 0;
  for (int split = 0; split < p.splits; ++split) sum += p.partial[split * count + index];
  const int column = take(index, p.columns);
  const int row = take(index, p.rows);
  write_result(p, offsets_at(p.batch, index), row, column, sum);
}

// Reading the weights takes all the time, so a warp takes a column, in float32.
DEVICE void product_of_few_rows(const Product& p) {
  int index = block();
  const int column = take(index, blocks_of(p.columns, kThreads / kWarp)) * (kThreads / kWarp) + warp();
  const Offsets<4> starts = offsets_at(p.batch, index);
  float sums[kFewRows] = {};
#pragma unroll 2
  for (int depth = 4 * lane(); depth < p.depth; depth += 4 * kWarp) {
    const Float4 weights = read_b(p, starts.of[Product::kB], column, depth);
#pragma unroll
    for (int row = 0; row < kFewRows; ++row) {
      if (row >= p.rows) continue;
      const Float4 values = read_a(p, p.a + starts.of[Product::kA], place_of_row(p, row), depth);
#pragma unroll
      for (int i = 0; i < 4; ++i) sums[row] += values.at[i] * weights.at[i];
    }
  }
  float own = 0;
#pragma unroll
  for (int row = 0; row < kFewRows; ++row) {
    const float total = row < p.rows ? warp_sum(sums[row]) : 0;
    if (row == lane()) own = total;
  }
  if (lane() < p.rows && column < p.columns) write_result(p, starts, lane(), column, own);
}

}  // namespace ferrule::cuda::body
