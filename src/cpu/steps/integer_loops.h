// The loops of every integer product and convolution, for one set of shapes.
#pragma once

#include "cpu/steps/byte_image.h"
#include "cpu/steps/byte_weights.h"

namespace ferrule::cpu {

// What one run multiplies, and where the result goes.
struct IntegerOperands {
  const void* input = nullptr;
  kernels::ByteScale scale;
  const std::byte* packed = nullptr;
  kernels::SumTarget target;  // without its stride and its row sums
  // For floats, after the target's clamp.
  kernels::UnaryKernel activation = nullptr;
  kernels::Parameters parameters{};
};

class IntegerLoops {
 public:
  // The machine must outlive it. An output with its channels first has no residual.
  IntegerLoops(const Machine& machine, const Geometry& geometry, const ByteWeights& weights, InputForm input,
               bool gives_channels_first, int workers, ScratchLayout scratch);

  void run(const IntegerOperands& operands, Workers& workers, std::byte* scratch) const;

 private:
  // One worker's view of a run.
  struct Task {
    const IntegerOperands& operands;
    const std::uint8_t* image;
    std::byte* scratch;
    int worker;
  };
  struct Block {
    int64_t first_row;
    int64_t rows;
    int64_t first_column;
    int64_t columns;
  };

  void plan_product(int workers, ScratchLayout scratch);
  void plan_depthwise(int workers, ScratchLayout scratch);
  void find_starts(int64_t first_row, std::span<int64_t> starts) const;
  void multiply(const Task& task, int64_t row_block, int64_t column_block) const;
  void convolve(const Task& task, int64_t first, int64_t last) const;
  // Has `compute` fill a block, and then activates it and puts it in its place.
  void deliver(const Task& task, const Block& block, FunctionRef<void(const kernels::SumTarget&)> compute) const;

  const Machine& machine_;
  ByteWeights weights_;
  ByteImage image_;
  int64_t image_pixels_;  // of the output
  bool transposes_;

  // A block has at most so many pixels.
  int64_t block_rows_ = 0;
  int64_t row_blocks_ = 1;
  int64_t column_blocks_ = 1;
  bool is_parallel_ = false;
  Ints runs_;

  ScratchPart<int64_t> starts_;
  ScratchPart<std::int32_t> row_sums_;
  ScratchPart<std::byte> workspace_;
  ScratchPart<std::uint8_t> padding_;
  ScratchPart<> untransposed_;
};

// For profiles, such as "int8 conv+add (avx512_vnni_int8)".
std::string integer_step_name(const Machine& machine, const ByteWeights* weights, bool convolves,
                              std::string_view rest);

}  // namespace ferrule::cpu
