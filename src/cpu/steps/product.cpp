#include "cpu/steps/product.h"

namespace ferrule::cpu {

ProductLayer::ProductLayer(std::string_view kernel, const LayerSpec& spec, const Lowering& lowering)
    : machine_(lowering.machine), kernel_(kernel) {
  if (spec.bias) {
    const Tensor bias = float_weights(spec.bias);
    bias_ = find_or_pack(lowering, {spec.bias}, "bias", static_cast<int64_t>(bias.size()),
                         [&](float* packed) { std::copy_n(bias.data<float>(), bias.size(), packed); });
    epilogue_.bias = bias_.get();
  }
  if (spec.has_residual) kernel_ += "+add";
  const std::optional<UnaryFunction> activation = activation_of(spec.attributes);
  if (!activation) return;
  kernel_ += format_text("+{}", activation->name());
  if (activation->kind == kernels::Unary::Clamp) {
    epilogue_.low = activation->parameters.alpha;
    epilogue_.high = activation->parameters.beta;
  } else {
    epilogue_.activation = machine_.elementwise.unary(activation->kind);
    epilogue_.parameters = activation->parameters;
  }
}

Shape ProductLayer::with_columns(const Shape& input, int64_t columns) {
  Ints sizes = input.to_vector();
  sizes.back() = columns;
  return sizes;
}

Tiling::Tiling(int64_t rows, const kernels::PackedMatrix& weights, int workers, int64_t repeats,
               std::optional<int64_t> most_rows)
    : rows_(rows),
      // A matrix unit takes as long for a part of its tile as for the whole.
      group_rows_(weights.low_precision != nullptr && weights.low_precision->tile_rows > 16 ? 16 : 1),
      columns_(weights.columns),
      panel_width_(weights.panel_width) {
  // About 20 microseconds of work. Few rows take as long as a full tile does, since they wait for the weights.
  constexpr double kLeastShared = 1e6;
  // The rows of a block of depth take about a quarter of the second-level cache, which another thread may share: 96
  // rows for 512 KB. More than 168 gain nothing.
  const int64_t fitting =
      block_cache_bytes() * 9 / 32 / (kernels::PackedMatrix::kDeepestBlock * int64_t{sizeof(float)});
  // A matrix unit needs more rows to hide the time that the weights take to arrive.
  row_blocks_ = ceil_divide(rows, most_rows.value_or(group_rows_ > 1 ? 256 : std::min<int64_t>(fitting, 168)));
  const double cost = static_cast<double>(std::max<int64_t>(rows, 6)) * static_cast<double>(weights.size() * repeats);
  is_parallel_ = workers > 1 && (cost >= kLeastShared || Workers::always_split);
  if (!is_parallel_) return;
  // Cutting rows makes each thread read all the weights, and cutting columns all the rows: the smaller is repeated.
  const int64_t wanted = 2 * int64_t{workers};
  if (rows < columns_) column_blocks_ = std::min(ceil_divide(wanted, row_blocks_), ceil_divide(columns_, panel_width_));
  if (column_blocks_ == 1)
    row_blocks_ = std::min(round_up(std::max(row_blocks_, wanted), workers),
                           ceil_divide(rows, std::max<int64_t>(12, group_rows_)));
}

void Tiling::run(Workers& workers, FunctionRef<void(const Task&, int)> body) const {
  const int64_t panels = ceil_divide(columns_, panel_width_);
  const auto run_task = [&](int64_t index, int worker) {
    const auto row = [&, groups = row_groups()](int64_t block) {
      return std::min(rows_, (groups / row_blocks_ * block + std::min(block, groups % row_blocks_)) * group_rows_);
    };
    const auto column = [&](int64_t block) {
      return std::min(columns_, panels * block / column_blocks_ * panel_width_);
    };
    const int64_t row_block = index % row_blocks_;
    const int64_t column_block = index / row_blocks_;
    body({row(row_block), row(row_block + 1) - row(row_block), column(column_block), column(column_block + 1)}, worker);
  };
  if (is_parallel_) return workers.run(row_blocks_ * column_blocks_, run_task);
  if (row_blocks_ == 1) return body({0, rows_, 0, columns_}, 0);
  for (int64_t index = 0; index < row_blocks_; ++index) run_task(index, 0);
}

kernels::Product part_of(const kernels::Product& product, const Tiling::Task& task) {
  const int64_t offset = task.first_row * product.c_stride;
  return {{task.rows, product.a.data + task.first_row * product.a.stride, product.a.stride},
          product.b,
          product.c + offset,
          product.c_stride,
          product.epilogue.at(offset, 0),
          task.first_column,
          task.last_column};
}

DenseLoops::DenseLoops(const Machine& machine, const kernels::PackedMatrix& weights, int64_t rows, int workers,
                       ScratchLayout scratch)
    : machine_(machine),
      weights_(weights),
      tiling_(rows, weights, workers),
      product_scratch_(scratch.add(weights.scratch_size(tiling_.most_rows()), workers)) {
  if (weights.is_worth_spreading(tiling_.most_rows(), weights.depth)) {
    spread_rows_ = scratch.add(tiling_.most_rows() * weights.spread_stride(), workers);
  }
}

void DenseLoops::run(const float* input, float* output, const kernels::Epilogue& epilogue, Workers& workers,
                     std::byte* scratch) const {
  const kernels::Product whole{{.data = input, .stride = weights_.depth}, weights_, output, weights_.columns, epilogue};
  tiling_.run(workers, [&](const Tiling::Task& task, int worker) {
    kernels::Product part = part_of(whole, task);
    if (spread_rows_) part.spread_rows = spread_rows_->in(scratch, worker);
    part.scratch = product_scratch_.in(scratch, worker);
    machine_.gemm.multiply(part);
  });
}

void multiply(const Machine& machine, const Tiling& tiling, const kernels::Product& product, Workers& workers) {
  tiling.run(workers, [&](const Tiling::Task& task, int /*worker*/) { machine.gemm.multiply(part_of(product, task)); });
}

}  // namespace ferrule::cpu
