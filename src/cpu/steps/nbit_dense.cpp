// Products with weights of 4 or 8 bits. They stay compressed, since a decoder's time goes to reading them.
#include <bit>
#include <cstring>

#include "base/convert.h"
#include "cpu/steps/product.h"
#include "cpu/steps/quantized.h"
#include "kernels/nbits.h"

namespace ferrule::cpu {
namespace {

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

// The constants of an NBitDense, in any of its layouts, seen as unsigned codes.
class QuantizedWeights {
 public:
  explicit QuantizedWeights(const LayerSpec& spec)
      : layout_(spec.attributes.choice<Layout>("layout", {"packed", "rows", "columns"})),
        depth_(spec.attributes.get<int64_t>("depth")),
        columns_(spec.attributes.get<int64_t>("columns")),
        bits_(spec.attributes.get<int64_t>("bits")),
        block_size_(spec.attributes.get<int64_t>("block_size")),
        blocks_(ceil_divide(depth_, block_size_)),
        middle_(1U << (bits_ - 1)),
        offset_(spec.weights->fact.dtype == DType::Int4 || spec.weights->fact.dtype == DType::Int8 ? middle_ : 0) {
    if (!spec.zero_points) return;
    zero_points_ = spec.zero_points->weight().load();
    has_packed_zero_points_ = layout_ == Layout::Packed && zero_points_->dtype() == DType::UInt8;
    if (!has_packed_zero_points_) zero_points_ = converted(*zero_points_, DType::Float32);
    zero_point_view_ = *zero_points_;
  }

  kernels::BlockMatrix layout() const {
    return {nullptr, depth_, columns_, bits_, kernel_block_depth(depth_, block_size_), needs_zero_points()};
  }

  // Writes a column of a panel, whose rows are `width` words apart.
  void pack_column(const TensorView& codes, const TensorView& scales, const kernels::BlockMatrix& matrix,
                   int64_t column, int64_t width, std::uint32_t* to) const {
    const int64_t stride = layout_ == Layout::Rows ? columns_ : 1;
    const int64_t column_stride = layout_ == Layout::Packed ? blocks_ * block_size_ * bits_ / 8
                                  : layout_ == Layout::Rows ? 1
                                                            : depth_;
    const std::uint8_t* from = static_cast<const std::uint8_t*>(codes.memory) + column * column_stride;
    const int64_t words = matrix.block_depth * bits_ / 32;
    const int64_t word_stride = layout_ == Layout::Packed ? 4 : 32 / bits_ * stride;
    for (int64_t first = 0, block = 0; first < depth_; first += matrix.block_depth) {
      if (first == (block + 1) * block_size_) ++block;
      *std::exchange(to, to + width) = std::bit_cast<std::uint32_t>(parameter(scales, column, block));
      if (matrix.has_zero_points) {
        *std::exchange(to, to + width) = std::bit_cast<std::uint32_t>(zero_point(column, block));
      }
      for (int64_t i = 0; i < words; ++i, from += word_stride, to += width) *to = word(from, stride);
    }
  }

 private:
  enum class Layout { Packed, Rows, Columns };

  // The codes that fill 32 bits. Unless they are packed, they are an element each, `stride` apart.
  std::uint32_t word(const std::uint8_t* codes, int64_t stride) const {
    std::uint32_t result = 0;
    if (layout_ == Layout::Packed) {
      std::memcpy(&result, codes, sizeof(result));
      return result;
    }
    for (int64_t bit = 0; bit < 32; bit += bits_, codes += stride) {
      result |= ((*codes + offset_) & (2 * middle_ - 1)) << bit;
    }
    return result;
  }

  float parameter(const TensorView& values, int64_t column, int64_t block) const {
    const int64_t index = layout_ == Layout::Rows ? block * columns_ + column : column * blocks_ + block;
    return floats(values)[values.size() > 1 ? index : 0];
  }

  float zero_point(int64_t column, int64_t block) const {
    if (!zero_points_) return static_cast<float>(layout_ == Layout::Packed ? middle_ : offset_);
    if (!has_packed_zero_points_) return parameter(zero_point_view_, column, block) + static_cast<float>(offset_);
    // They are packed as the weights are, with each column starting on a byte.
    const int64_t bit = block * bits_;
    const unsigned byte = zero_points_->data<std::uint8_t>()[column * ceil_divide(blocks_ * bits_, 8) + bit / 8];
    return static_cast<float>((byte >> (bit % 8)) & (2 * middle_ - 1));
  }

  // Symmetric quantisers often store the middle of the range for every block.
  bool needs_zero_points() const {
    for (int64_t i = 0; i < (zero_points_ ? columns_ * blocks_ : 1); ++i) {
      if (zero_point(i / blocks_, i % blocks_) != static_cast<float>(middle_)) return true;
    }
    return false;
  }

  Layout layout_;
  int64_t depth_;
  int64_t columns_;
  int64_t bits_;
  int64_t block_size_;
  int64_t blocks_;  // in a column
  unsigned middle_;
  unsigned offset_;  // makes a signed code unsigned
  std::optional<Tensor> zero_points_;
  TensorView zero_point_view_;
  bool has_packed_zero_points_ = false;
};

class NBitDense final : public ProductLayer {
 public:
  NBitDense(const LayerSpec& spec, const Lowering& lowering) : ProductLayer("n-bit matmul", spec, lowering) {
    const QuantizedWeights source(spec);
    weights_ = source.layout();
    const int64_t width = machine_.gemm.panel_width;
    const int64_t panel_size = weights_.rows_in_panel() * width;
    const int64_t panels = ceil_divide(weights_.columns, width);
    const std::string form =
        format_text("{} bits, {} x {} in {}, blocks of {}", weights_.bits, weights_.depth, weights_.columns,
                    spec.attributes.get<std::string>("layout"), spec.attributes.get<int64_t>("block_size"));
    const auto pack = [&](std::uint32_t* packed) {
      const TensorView codes = lowering.reader.whole(spec.weights->weight());
      const Tensor loaded_scales = float_weights(spec.scales);
      const TensorView scales = loaded_scales;
      lowering.workers.for_ranges(panels, static_cast<double>(panel_size), [&](int64_t first, int64_t last, int) {
        for (int64_t column = first * width; column < std::min(last * width, weights_.columns); ++column) {
          source.pack_column(codes, scales, weights_, column, width,
                             packed + column / width * panel_size + column % width);
        }
      });
    };
    memory_ = find_or_pack<std::uint32_t>(lowering, {spec.weights, spec.scales, spec.zero_points}, form,
                                          panels * panel_size, pack);
    weights_.data = memory_.get();
  }

  Shape product_shape(const Shape& input) const override { return with_columns(input, weights_.columns); }

  std::unique_ptr<ProductLoops> loops(const Shape& /*input*/, const Shape& output, int workers,
                                      ScratchLayout scratch) const override {
    return std::make_unique<BlockLoops>(machine_, weights_, output.element_count() / weights_.columns, workers,
                                        scratch);
  }

 private:
  kernels::BlockMatrix weights_;
  std::shared_ptr<const std::uint32_t> memory_;
};

}  // namespace

std::unique_ptr<ProductLayer> make_nbit_dense(const LayerSpec& spec, const Lowering& lowering) {
  return std::make_unique<NBitDense>(spec, lowering);
}

}  // namespace ferrule::cpu
