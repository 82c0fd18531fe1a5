// MatMulNBits. The weights stay compressed, since a decoder's time goes to reading them.
#include <bit>
#include <cstring>

#include "cpu/steps/steps.h"

namespace ferrule::cpu {
namespace {

enum Input : size_t { kWeights = 1, kScales, kZeroPoints, kGroups, kBias };

class BlockLoops final : public ProductLoops {
 public:
  BlockLoops(const Machine& machine, const kernels::BlockMatrix& weights, int64_t rows, int workers,
             ScratchLayout scratch)
      : machine_(machine),
        weights_(weights),
        rows_(rows),
        tiling_(rows, machine.packed(weights.depth, weights.columns), workers, is_few() ? 2 : 1),
        buffer_(scratch.add(weights.depth * (is_few() ? 2 : machine.gemm.panel_width), workers)) {}

  void run(const float* input, float* output, const kernels::Epilogue& epilogue, Workers& workers,
           std::byte* scratch) const override {
    const int64_t depth = weights_.depth;
    const int64_t stride = weights_.columns;
    tiling_.run(workers, [&](const Tiling::Task& task, int worker) {
      float* buffer = buffer_.in(scratch, worker);
      for (int64_t row = task.first_row; is_few() && row < task.first_row + task.rows; ++row) {
        float* result = output + row * stride;
        machine_.nbits.stage_row(input + row * depth, weights_, buffer);
        machine_.nbits.multiply_row(buffer, weights_, task.first_column, task.last_column, epilogue.at(row * stride, 0),
                                    result);
        epilogue.activate({result + task.first_column, 0, 1, task.last_column - task.first_column});
      }
      const int64_t width = machine_.gemm.panel_width;
      for (int64_t column = task.first_column; !is_few() && column < task.last_column; column += width) {
        machine_.nbits.expand_panel(weights_, column, buffer);
        const int64_t offset = task.first_row * stride + column;
        machine_.gemm.multiply({{task.rows, input + task.first_row * depth, depth},
                                {buffer, depth, std::min(width, task.last_column - column), width},
                                output + offset,
                                stride,
                                epilogue.at(offset, column)});
      }
    });
  }

 private:
  // For more rows it pays to expand each panel to floats once.
  bool is_few() const { return rows_ <= 2; }

  const Machine& machine_;
  kernels::BlockMatrix weights_;
  int64_t rows_;
  Tiling tiling_;
  ScratchPart<> buffer_;
};

class BlockDense final : public ProductOperator {
 public:
  BlockDense(Node& node, const Fusion& fusion, Lowering& lowering)
      : ProductOperator(node, "n-bit matmul", fusion, lowering),
        weights_{.depth = node.attributes.get<int64_t>("K"),
                 .columns = node.attributes.get<int64_t>("N"),
                 .bits = node.attributes.integer("bits", 4),
                 .block_depth = node.attributes.get<int64_t>("block_size"),
                 .has_zero_points = node.input(kZeroPoints) != nullptr} {
    const int64_t width = machine_.gemm.panel_width;
    const int64_t count = weights_.rows_in_panel() * round_up(weights_.columns, width);
    memory_ = lowering.weights.allocate<std::uint32_t>(count);
    std::fill_n(memory_.get(), count, 0);
    for (int64_t column = 0; column < weights_.columns; ++column) {
      pack_column(node, column, memory_.get() + column / width * width * weights_.rows_in_panel() + column % width);
    }
    weights_.data = memory_.get();
    for (const Input input : {kWeights, kScales, kZeroPoints, kBias}) absorb(node, input);
  }

 private:
  void pack_column(const Node& node, int64_t column, std::uint32_t* to) const {
    const int64_t width = machine_.gemm.panel_width;
    const int64_t blocks = weights_.depth / weights_.block_depth;
    const int64_t words = weights_.block_depth * weights_.bits / 32;
    const auto* codes = node.input(kWeights)->constant()->data<std::uint8_t>() + column * blocks * words * 4;
    const float* scales = node.input(kScales)->constant()->data<float>() + column * blocks;
    for (int64_t block = 0; block < blocks; ++block) {
      *std::exchange(to, to + width) = std::bit_cast<std::uint32_t>(scales[block]);
      if (weights_.has_zero_points) {
        *std::exchange(to, to + width) =
            std::bit_cast<std::uint32_t>(zero_point(*node.input(kZeroPoints)->constant(), column, block));
      }
      for (int64_t word = 0; word < words; ++word, codes += 4, to += width) std::memcpy(to, codes, 4);
    }
  }

  // Integer zero points are packed as the weights are, with each column starting on a byte.
  float zero_point(const Tensor& points, int64_t column, int64_t block) const {
    const int64_t blocks = weights_.depth / weights_.block_depth;
    if (points.dtype() == DType::Float32) return points.data<float>()[column * blocks + block];
    const int64_t bit = block * weights_.bits;
    const unsigned byte = points.data<std::uint8_t>()[column * ceil_divide(blocks * weights_.bits, 8) + bit / 8];
    return static_cast<float>((byte >> (bit % 8)) & ((1U << weights_.bits) - 1));
  }

  Shape product_shape(const Shape& input) const override { return with_columns(input, weights_.columns); }

  std::unique_ptr<ProductLoops> loops(const Shape& /*input*/, const Shape& output, int workers,
                                      ScratchLayout scratch) const override {
    return std::make_unique<BlockLoops>(machine_, weights_, output.element_count() / weights_.columns, workers,
                                        scratch);
  }

  kernels::BlockMatrix weights_;
  std::shared_ptr<std::uint32_t> memory_;
};

}  // namespace

bool has_block_kernel(const Node& node) {
  // A known rank shows that the rule has checked the sizes of the weights.
  if (!node.is("MatMulNBits", kMicrosoftDomain) || !is_float(node.output()) || !rank_of(node.output())) return false;
  const auto is_constant = [&](Input input) {
    return !node.input(input) ||
           (node.input(input)->constant() != nullptr && node.input(input)->constant()->size() > 0);
  };
  const int64_t bits = node.attributes.integer("bits", 4);
  return (bits == 4 || bits == 8) && !node.input(kGroups) &&
         node.attributes.get<int64_t>("K") % node.attributes.get<int64_t>("block_size") == 0 &&
         std::ranges::all_of(std::array{kWeights, kScales, kZeroPoints, kBias}, is_constant);
}

Tuned make_block_dense(Node& node, const Fusion& fusion, Lowering& lowering) {
  return std::make_shared<BlockDense>(node, fusion, lowering);
}

}  // namespace ferrule::cpu
