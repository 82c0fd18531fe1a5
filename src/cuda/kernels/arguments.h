// What the host and the kernels agree on. Each kernel takes one of these structs, and a grid of one dimension. No
// tensor has 2^31 elements or more, so offsets are ints.
#pragma once

#include <cstdint>

#include "kernels/maps.h"

// NOLINTBEGIN(modernize-avoid-c-arrays): a device cannot call the members of std::array
namespace ferrule::cuda {

constexpr int kMostAxes = 8;
constexpr int kWarp = 32;
constexpr int kThreads = 256;  // of a block, unless kernels.inc has another number

// One index space, walked by several tensors with strides of their own.
template <int kTensors>
struct Walk {
  int rank;
  int sizes[kMostAxes];
  int strides[kTensors][kMostAxes];
};

// A kernel cannot throw, so it notes what is wrong in the host's memory, and leaves out that part of its work.
struct Fault {
  enum Kind : int { kNone, kIndex, kLength, kPosition, kDivision };
  Kind kind;
  int site;
  std::int64_t value;
  std::int64_t limit;
};
struct Reporter {
  Fault* fault;
  int site;  // which stands for a node
};

struct Activation {
  bool is_set;
  kernels::Unary function;
  kernels::Parameters parameters;
};

// Two spatial axes of an NHWC image.
struct ImageWindow {
  struct Axis {
    int input, output, kernel, stride, dilation, pad_begin, pad_end;
  };
  Axis y, x;
  int channels;
};

enum class WeightForm : int { Float32, Float16, Codes };

// y = activation(scale * a * transpose(b) + bias + residual), for each of a batch.
struct ProductArguments {
  enum Tensor : int { kA, kB, kY, kBias };

  const float* a;
  const void* b;
  const float* bias;
  const float* residual;  // laid out as y
  float* y;
  Walk<4> batch;
  int batches, rows, columns, depth;
  int a_stride, y_stride;
  int b_column_stride, b_depth_stride;
  // Whether four elements along the depth can be read at once.
  bool a_has_vectors, b_has_vectors;

  // For a convolution, a row is a window of the image `a`, and its depth is taps by `tap_channels`.
  bool is_convolution, is_transposed;
  ImageWindow window;
  int tap_channels;

  // Codes of `bits` bits have a scale, and perhaps a zero point, for each block of 2^block_shift.
  WeightForm form;
  int bits, block_shift;
  const float* scales;
  const float* zero_points;

  float scale;
  Activation activation;

  // With several splits of the depth, their sums go to `partial`, for finish_product.
  int splits, split_depth;
  float* partial;
};
constexpr int kDepthStep = 32;
constexpr int kFewRows = 4;

// Each filter reads one channel. The weights are [taps, filters].
struct DepthwiseArguments {
  const float* x;
  const float* weights;
  const float* bias;
  const float* residual;
  float* y;
  ImageWindow window;
  int filters, count;
  Activation activation;
};

struct PoolArguments {
  const float* x;
  float* y;
  ImageWindow window;
  int count;
  bool takes_largest, counts_padding;
};

// One axis of Resize. An index below 0 gives `outside`.
struct ResampleArguments {
  const float* x;
  float* y;
  const int* indices;
  const float* weights;
  int input, output, inner, taps, count;
  float outside;
};

constexpr int kChainInputs = 8;
constexpr int kChainLength = 12;
constexpr int kChainThreads = 128;

struct ChainArguments {
  struct Instruction {
    // Otherwise it is `operation`, on values of the type `from`.
    Activation unary;
    kernels::Operation operation;
    DType from, to;
    // The inputs are the first kChainInputs, and each result follows.
    std::uint8_t a, b, c;
  };

  const void* inputs[kChainInputs];
  DType dtypes[kChainInputs];
  void* y;
  Walk<kChainInputs> walk;
  Instruction instructions[kChainLength];
  int input_count, length, count;
  Reporter reporter;
};

// Without `from` it fills with `pattern`. Elements have 1, 2, 4, 8 or 16 bytes.
struct CopyArguments {
  const void* from;
  void* to;
  Walk<2> walk;
  int element_size, count;
  std::uint64_t pattern;
};

struct RangeArguments {
  void* y;
  DType dtype;
  int count;
  double real_start, real_step;
  std::int64_t start, step;
};

// The walk gives an element's place in the table, apart from the indexed axis, and that of its index.
struct GatherArguments {
  const void* table;
  const void* indices;
  void* y;
  Walk<2> walk;
  int axis_size, axis_stride, element_size, count;
  bool has_long_indices;
  Reporter reporter;
};

// Rows of a table of codes, in blocks along each row.
struct GatherCodesArguments {
  const std::uint8_t* table;
  const void* indices;
  const void* scales;
  const std::uint8_t* zero_points;
  void* y;
  DType dtype;  // of the scales and the result
  int rows, columns, bits, block_size, usual_zero, sign, count;
  bool has_long_indices;
};

enum class Reduction : int { Sum, Mean, Product, L1, L2, SumOfSquares, LogOfSum, Max, Min, ArgMax, ArgMin };

// `lanes` threads share each result. They are neighbours if the innermost axis is reduced.
struct ReduceArguments {
  const void* x;
  void* y;
  DType dtype;
  Walk<1> kept;
  Walk<1> reduced;
  int count, length, lanes;
  bool are_lanes_neighbours, takes_last;
  Reduction reduction;
};

// A block for each line of `length` elements that lie `step` apart.
struct SoftmaxArguments {
  const float* x;
  float* y;
  int length, step;
  bool takes_log;
};

// A block for each group, whose elements are `runs` runs of `run_length`.
struct NormArguments {
  const float* x;
  float* y;
  int groups;  // in each item of the batch
  int runs, run_length, run_stride;
  // Element i of group g has the scale and the bias at g * group_scales + i / repeats.
  const float* scale;
  const float* bias;
  int group_scales, repeats;
  // Each group writes `copies` of each, where they are given.
  float* mean;
  float* inverse_deviation;
  int copies;
  float epsilon;
  bool centers;
};

// Tables of angles have half a head's width, or with `are_tables_whole` all of it.
struct RotaryArguments {
  enum Tensor : int { kX, kY, kCosines, kSines, kPositions };

  const float* x;
  float* y;
  const float* cosines;
  const float* sines;
  const std::int64_t* positions;
  Walk<5> heads;
  int size, pairs, angles, count;
  bool is_interleaved, are_tables_whole;
  Reporter reporter;
};

// One step of GroupQueryAttention, before it attends.
struct CacheArguments {
  const float* sources[3];  // the queries, the keys and the values
  int source_strides[3];
  const void* pasts[2];
  void* presents[2];
  float* queries;
  const int* last_positions;
  const float* cosines;
  const float* sines;
  int tokens, heads, key_heads, size, capacity, rows, longest, pairs, angles, count;
  bool is_interleaved, is_half;
  Reporter reporter;
};

constexpr int kAttentionThreads = 128;
constexpr int kAttentionRows = 16;
constexpr int kAttentionColumns = 128;

// Consecutive rows are the `group` heads of one query, which share their keys and values.
struct AttentionArguments {
  enum Tensor : int { kQuery, kKey, kValue, kMask, kInnerMask, kKeep, kResult, kItem };
  // What a row gives whose weights have no sum.
  enum class EmptyRows : int { NotANumber, ZeroIfMasked, Zero };
  struct Matrices {
    const void* data;
    int group_stride, row_stride, column_stride;
  };

  Matrices tensors[kItem];  // the keys have a row each
  Walk<kItem + 1> batch;
  int batches, group, queries, keys, depth, columns, inner_width;
  bool has_half_cache;
  bool does_keep_hide;  // otherwise a score that is not kept is 0
  float scale, softcap;
  EmptyRows empty_rows;

  // A query sees the keys within these reaches of its position. The last query is at last_positions[item], if given.
  const int* last_positions;
  int first_position, left_reach, right_reach;

  // With several splits of the keys, each leaves its sums, its largest score and its total in `partial`.
  int splits, split_keys;
  float* partial;
};

constexpr int kMostHidden = 1024;

// A block for each direction of each sequence. `sums` has the inputs' products, as [directions, rows of X, gates].
struct RecurrentArguments {
  const float* sums;
  const float* recurrence;
  const float* bias;
  const float* peepholes;
  const int* lengths;
  const float* initial[2];  // the hidden state, and the cell's
  float* y;
  float* last[2];
  int gates, size, steps, batch, directions;
  bool is_reversed, is_batch_first, couples_gates, resets_after_product;
  float clip;
  Reporter reporter;
};

}  // namespace ferrule::cuda
// NOLINTEND(modernize-avoid-c-arrays)
