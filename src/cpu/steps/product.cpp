#include "cpu/steps/product.h"

#include <array>
#include <cctype>

namespace ferrule::cpu {

class ProductOperator::FusedPlan final : public Plan {
 public:
  FusedPlan(const ProductOperator& op, const CallShapes& call) : Plan(op.kernel_), epilogue_(op.epilogue_) {
    const Shape& input = call.input(0).shape;
    const Shape& output = call.output().shape;
    const Shape product = call.has_input(kResidualInput) ? op.product_shape(input) : output;
    const int workers = call.worker_count();
    ScratchLayout scratch(*this);
    loops_ = op.loops(input, product, workers, scratch);
    if (!call.has_input(kResidualInput)) return;
    const Shape& residual = call.input(kResidualInput).shape;
    if (residual.element_count() == output.element_count() && product.element_count() == output.element_count()) {
      in_place = inputs_at(kResidualInput);
      return;
    }
    product_ = scratch.add(product.element_count());
    tail_.emplace(op.tail_, std::array{product, residual}, output, workers, scratch);
  }

  void run(const Call& call, std::byte* scratch) const override {
    const float* input = floats(call.input(0));
    float* output = floats(call.output());
    kernels::Epilogue epilogue = epilogue_;
    if (call.has_input(kResidualInput)) epilogue.residual = floats(call.input(kResidualInput));
    if (!tail_) return loops_->run(input, output, epilogue, call.workers(), scratch);
    float* product = product_.in(scratch);
    loops_->run(input, product, {.bias = epilogue.bias}, call.workers(), scratch);
    tail_->run(std::array<const float*, 2>{product, epilogue.residual}, output, call.workers(), scratch);
  }

 private:
  kernels::Epilogue epilogue_;
  std::unique_ptr<ProductLoops> loops_;
  ScratchPart<> product_;
  std::optional<ChainLoops> tail_;
};

ProductOperator::ProductOperator(const Node& node, std::string_view kernel, const Fusion& fusion, Lowering& lowering)
    : PackedOperator(node, lowering.machine), kernel_(kernel) {
  if (!fusion.bias.empty()) {
    bias_ = lowering.weights.allocate(std::ssize(fusion.bias));
    std::ranges::copy(fusion.bias, bias_.get());
    epilogue_.bias = bias_.get();
  }
  if (fusion.has_residual) kernel_ += "+add";
  tail_.push_back({.binary = machine_.elementwise.binary(kernels::Binary::Add), .a = {true, 0}, .b = {true, 1}});
  if (fusion.activation.unary == nullptr) return;
  kernel_ += '+';
  for (const unsigned char letter : fusion.activation_name) kernel_ += static_cast<char>(std::tolower(letter));
  tail_.push_back(fusion.activation);
  if (fusion.is_clamp) {
    epilogue_.low = fusion.activation.parameters.alpha;
    epilogue_.high = fusion.activation.parameters.beta;
  } else {
    epilogue_.activation = fusion.activation.unary;
    epilogue_.parameters = fusion.activation.parameters;
  }
}

Shape ProductOperator::with_columns(const Shape& input, int64_t columns) {
  Ints sizes = input.to_vector();
  sizes.back() = columns;
  return sizes;
}

void ProductOperator::infer_shapes(const Inference& node) const {
  Dims dims = std::move(plain_outputs(node).front().dims.value());
  if (node.check_dtype(kResidualInput, DType::Float32) == DType::Float32)
    dims = broadcast(dims, node.dims(kResidualInput));
  node.set_dims(0, std::move(dims));
}

std::unique_ptr<Plan> ProductOperator::plan(const CallShapes& call) const {
  return std::make_unique<FusedPlan>(*this, call);
}

Tiling::Tiling(int64_t rows, const kernels::PackedMatrix& weights, int workers, int64_t repeats,
               std::optional<int64_t> most_rows)
    : rows_(rows), columns_(weights.columns), panel_width_(weights.panel_width) {
  // About 20 microseconds of work. Few rows take as long as a full tile does, since they wait for the weights.
  constexpr double kLeastShared = 1e6;
  // The rows of a block of depth take a quarter of the second-level cache, which another thread may share: 512 KB
  // where panels are narrow, and 1 MB with AVX-512.
  row_blocks_ = ceil_divide(rows, most_rows.value_or(panel_width_ > 16 ? 168 : 96));
  const double cost = static_cast<double>(std::max<int64_t>(rows, 6)) * static_cast<double>(weights.size() * repeats);
  is_parallel_ = workers > 1 && (cost >= kLeastShared || Workers::always_split);
  if (!is_parallel_) return;
  // Cutting rows makes each thread read all the weights, and cutting columns all the rows: the smaller is repeated.
  const int64_t wanted = 2 * int64_t{workers};
  if (rows < columns_) column_blocks_ = std::min(ceil_divide(wanted, row_blocks_), ceil_divide(columns_, panel_width_));
  if (column_blocks_ == 1)
    row_blocks_ = std::min(round_up(std::max(row_blocks_, wanted), workers), ceil_divide(rows, 12));
}

void Tiling::run(Workers& workers, FunctionRef<void(const Task&, int)> body) const {
  const int64_t panels = ceil_divide(columns_, panel_width_);
  const auto run_task = [&](int64_t index, int worker) {
    const auto row = [&](int64_t block) { return rows_ / row_blocks_ * block + std::min(block, rows_ % row_blocks_); };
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

namespace {

// The part of a product of dense rows that a task does.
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

}  // namespace

DenseLoops::DenseLoops(const Machine& machine, const kernels::PackedMatrix& weights, int64_t rows, int workers,
                       ScratchLayout scratch)
    : machine_(machine), weights_(weights), tiling_(rows, weights, workers) {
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
    machine_.gemm.multiply(part);
  });
}

void multiply(const Machine& machine, const Tiling& tiling, const kernels::Product& product, Workers& workers) {
  tiling.run(workers, [&](const Tiling::Task& task, int /*worker*/) { machine.gemm.multiply(part_of(product, task)); });
}

}  // namespace ferrule::cpu
