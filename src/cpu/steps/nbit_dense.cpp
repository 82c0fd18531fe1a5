// Products with weights of 2, 4 or 8 bits. They stay compressed, since a decoder's time goes to reading them.
#include "cpu/steps/nbit_weights.h"
#include "kernels/products.h"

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
        machine_.nbits->stage_row(input + row * depth, weights_, buffer);
        machine_.nbits->multiply_row(buffer, weights_, task.first_column, task.last_column,
                                     epilogue.at(row * stride, 0), result);
        epilogue.activate({result + task.first_column, 0, 1, task.last_column - task.first_column});
      }
      const int64_t width = machine_.gemm.panel_width;
      for (int64_t column = task.first_column; !is_few() && column < task.last_column; column += width) {
        machine_.nbits->expand_panel(weights_, column, buffer);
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
  bool is_few() const { return rows_ <= 2 && weights_.codebook == nullptr; }

  const Machine& machine_;
  kernels::BlockMatrix weights_;
  int64_t rows_;
  Tiling tiling_;
  ScratchPart<> buffer_;
};

// The rows are rounded once. Then each task passes a band of them, which stays in the cache, by some panels.
class RoundedLoops final : public ProductLoops {
 public:
  RoundedLoops(const kernels::RoundedBlockKernels& kernels, const kernels::BlockMatrix& weights, int64_t rows,
               int workers, ScratchLayout scratch)
      : kernels_(rows < kernels.tile_rows && kernels.for_few_rows != nullptr ? *kernels.for_few_rows : kernels),
        weights_(weights),
        rows_(rows),
        row_bytes_(kernels_.row_bytes(weights.depth)),
        tiles_(ceil_divide(rows, kernels_.tile_rows)),
        bands_(ceil_divide(tiles_, std::max<int64_t>(block_cache_bytes() / 2 / (row_bytes_ * kernels_.tile_rows), 6))),
        rounded_(scratch.add<std::byte>(checked_multiply(rows, row_bytes_) + kernels.kSlackBytes)),
        unpacked_(scratch.add<std::byte>(kernels.scratch_bytes(weights), workers)) {}

  void run(const float* input, float* output, const kernels::Epilogue& epilogue, Workers& workers,
           std::byte* scratch) const override {
    const int64_t depth = weights_.depth;
    const int64_t tile_rows = kernels_.tile_rows;
    std::byte* rounded = rounded_.in(scratch);
    workers.for_ranges(tiles_, static_cast<double>(tile_rows * depth) / 2, [&](int64_t first, int64_t last, int) {
      for (int64_t row = first * tile_rows; row < last * tile_rows; row += tile_rows)
        kernels_.round_tile(input + row * depth, std::min(tile_rows, rows_ - row), weights_,
                            rounded + row * row_bytes_);
    });
    const int64_t width = weights_.panel_width;
    const int64_t panels = ceil_divide(weights_.columns, width);
    const double cost = static_cast<double>(ceil_divide(rows_, bands_) + 4) * static_cast<double>(depth * width) / 32;
    workers.for_ranges(bands_ * panels, cost, [&](int64_t first, int64_t last, int worker) {
      for (int64_t band = first / panels; band * panels < last; ++band) {
        const int64_t top = tiles_ * band / bands_ * tile_rows;
        const int64_t bottom = std::min(rows_, tiles_ * (band + 1) / bands_ * tile_rows);
        kernels_.multiply({rounded + top * row_bytes_, bottom - top, weights_, output + top * weights_.columns,
                           epilogue.at(top * weights_.columns, 0), std::max<int64_t>(first - band * panels, 0) * width,
                           std::min((last - band * panels) * width, weights_.columns), unpacked_.in(scratch, worker)});
      }
    });
  }

 private:
  const kernels::RoundedBlockKernels& kernels_;
  kernels::BlockMatrix weights_;
  int64_t rows_;
  int64_t row_bytes_;
  int64_t tiles_;
  int64_t bands_;
  ScratchPart<std::byte> rounded_;
  ScratchPart<std::byte> unpacked_;
};

class NBitDense final : public ProductLayer {
 public:
  NBitDense(const LayerSpec& spec, const Lowering& lowering)
      : ProductLayer("n-bit matmul", spec, lowering),
        weights_(spec, lowering),
        rounded_(weights_.block_depth % kernels::kRoundedRun == 0 && weights_.codebook == nullptr
                     ? machine_.rounded_blocks
                     : nullptr),
        rounds_rows_(spec.attributes.flag("rounds_rows") && rounded_ != nullptr) {
    if (rounds_rows_)
      name_kernel(kernels::fastest_product_kernel(machine_.features, kernels::Operands::RoundedRows).name());
  }

  Shape product_shape(const Shape& input) const override { return with_columns(input, weights_.columns); }

  std::unique_ptr<ProductLoops> loops(const Shape& /*input*/, const Shape& output, int workers,
                                      ScratchLayout scratch) const override {
    const int64_t rows = output.element_count() / weights_.columns;
    if (rounds_rows_) return std::make_unique<RoundedLoops>(*rounded_, weights_, rows, workers, scratch);
    if (rounded_ != nullptr && weights_.bits <= 4 && rows <= rounded_->in_digits->tile_rows)
      return std::make_unique<RoundedLoops>(*rounded_->in_digits, weights_, rows, workers, scratch);
    return std::make_unique<BlockLoops>(machine_, weights_, rows, workers, scratch);
  }

 private:
  BlockWeights weights_;
  const kernels::RoundedBlockKernels* rounded_;
  bool rounds_rows_;
};

}  // namespace

std::unique_ptr<ProductLayer> make_nbit_dense(const LayerSpec& spec, const Lowering& lowering) {
  return std::make_unique<NBitDense>(spec, lowering);
}

}  // namespace ferrule::cpu
