#include "cpu/steps/chain.h"

#include <array>

#include "cpu/steps/steps.h"

namespace ferrule::cpu {
namespace {

// The results of a long chain, and a block of each input, fit a first-level cache of 32 KB.
constexpr int64_t kBlock = 512;
// A lone instruction has no results to keep, so its blocks only divide the work between threads.
constexpr int64_t kLoneBlock = 16384;

class ChainPlan final : public Plan {
 public:
  ChainPlan(const KernelChain& chain, std::span<const Shape> inputs, const CallShapes& call)
      : Plan("elementwise"),
        input_count_(inputs.size()),
        loops_(chain, inputs, call.output().shape, call.worker_count(), ScratchLayout(*this)) {
    in_place = UINT32_MAX;
  }

  void run(const Call& call, std::byte* scratch) const override {
    std::array<const float*, kMostChainInputs> inputs{};
    for (size_t i = 0; i < input_count_; ++i) inputs[i] = floats(call.input(i));
    loops_.run(std::span(inputs).first(input_count_), floats(call.output()), call.workers(), scratch);
  }

 private:
  size_t input_count_;
  ChainLoops loops_;
};

class ChainOperator final : public TunedOperator {
 public:
  ChainOperator(const Node& node, const Machine& machine)
      : TunedOperator(node), chain_(with_kernels(chain_of(node.attributes), machine)) {}

  std::unique_ptr<Plan> plan(const CallShapes& call) const override {
    std::vector<Shape> inputs;
    for (size_t i = 0; call.has_input(i); ++i) inputs.push_back(call.input(i).shape);
    return std::make_unique<ChainPlan>(chain_, inputs, call);
  }

 private:
  KernelChain chain_;
};

}  // namespace

KernelChain with_kernels(const Chain& chain, const Machine& machine) {
  KernelChain result;
  for (const auto& [function, a, b] : chain) {
    if (const auto* unary = std::get_if<UnaryFunction>(&function)) {
      result.push_back({.unary = machine.elementwise.unary(unary->kind), .parameters = unary->parameters, .a = a});
    } else {
      result.push_back({.binary = machine.elementwise.binary(std::get<kernels::Binary>(function)), .a = a, .b = b});
    }
  }
  return result;
}

ChainLoops::ChainLoops(const KernelChain& chain, std::span<const Shape> inputs, const Shape& output, int workers,
                       ScratchLayout scratch)
    : chain_(chain), walk_(StridedWalk::broadcasting(inputs, output)) {
  const int64_t block = chain.size() > 1 ? kBlock : kLoneBlock;
  rows_ = walk_.sizes().size() > 1 ? walk_.sizes().end()[-2] : 1;
  block_columns_ = std::min(walk_.row_length(), block);
  block_rows_ = std::min(rows_, block / block_columns_);
  row_blocks_ = ceil_divide(rows_, block_rows_);
  column_blocks_ = ceil_divide(walk_.row_length(), block_columns_);
  results_ = scratch.add((std::ssize(chain) - 1) * kBlock, workers);
}

// A result that is the same along the rows or the columns of the block is computed once for them.
void ChainLoops::run_block(std::span<const float* const> inputs, float* output, int64_t block, float* results) const {
  const int64_t column = block % column_blocks_ * block_columns_;
  const int64_t row = block / column_blocks_ % row_blocks_ * block_rows_;
  const int64_t walk_row = block / column_blocks_ / row_blocks_ * rows_ + row;
  const int64_t columns = std::min(block_columns_, walk_.row_length() - column);
  const int64_t rows = std::min(block_rows_, rows_ - row);

  std::array<kernels::Source, kLongestChain> computed;
  const auto source = [&](ChainOperand operand) -> kernels::Source {
    if (!operand.is_input) return computed[operand.index];
    const size_t i = operand.index;
    const int64_t step = walk_.row_stride(i);
    return {inputs[i] + walk_.row_offset(i, walk_row) + column * step, rows > 1 ? walk_.strides(i).end()[-2] : 0,
            step == 0};
  };
  for (size_t index = 0; index < chain_.size(); ++index) {
    const KernelInstruction& instruction = chain_[index];
    kernels::Source a = source(instruction.a);
    kernels::Source b = instruction.binary != nullptr ? source(instruction.b) : a;
    const bool is_one_column = a.is_broadcast && b.is_broadcast;
    const bool is_one_row = a.row_stride == 0 && b.row_stride == 0;
    if (is_one_column) a.is_broadcast = b.is_broadcast = false;
    const int64_t width = is_one_column ? 1 : columns;
    kernels::Target target{results + index * kBlock, width, is_one_row ? 1 : rows, width};
    if (index + 1 == chain_.size()) {
      target = {output + walk_row * walk_.row_length() + column, walk_.row_length(), rows, columns};
    }
    computed[index] = {target.data, is_one_row ? 0 : width, is_one_column};
    const auto is_dense = [&](const kernels::Source& x) { return x.row_stride == width && !x.is_broadcast; };
    if (is_dense(a) && is_dense(b) && target.row_stride == width) target = {target.data, 0, 1, target.rows * width};
    if (instruction.binary != nullptr) {
      instruction.binary(a, b, target);
    } else {
      instruction.unary(a, target, instruction.parameters);
    }
  }
}

void ChainLoops::run(std::span<const float* const> inputs, float* output, Workers& workers, std::byte* scratch) const {
  const int64_t blocks = walk_.row_count() / rows_ * row_blocks_ * column_blocks_;
  const double cost = static_cast<double>(block_rows_ * block_columns_ * std::ssize(chain_)) / 2;
  workers.for_ranges(blocks, cost, [&](int64_t first, int64_t last, int worker) {
    for (int64_t block = first; block < last; ++block) run_block(inputs, output, block, results_.in(scratch, worker));
  });
}

Tuned tune_chain(const Node& node, const Lowering& lowering) {
  return is_internal(node, kElementwiseChain) ? std::make_shared<ChainOperator>(node, lowering.machine) : nullptr;
}

}  // namespace ferrule::cpu
