// Chains of element-wise functions with broadcasting, run in one pass over blocks that stay in the first-level cache.
#pragma once

#include <span>
#include <vector>

#include "cpu/steps/step.h"
#include "ops/broadcast.h"

namespace ferrule::cpu {

constexpr size_t kLongestChain = 12;
constexpr size_t kMostChainInputs = 8;

// One of the chain's inputs, or an earlier instruction's result.
struct ChainOperand {
  bool is_input = false;
  size_t index = 0;
};

// One of the two kernels is set.
struct Instruction {
  kernels::UnaryKernel unary = nullptr;
  kernels::BinaryKernel binary = nullptr;
  kernels::Parameters parameters{};
  ChainOperand a{};
  ChainOperand b{};
};

// The last instruction gives the output, and every input and result leads to it.
using Chain = std::vector<Instruction>;

// A chain's loops for one set of shapes.
class ChainLoops {
 public:
  // The chain must outlive it. The output is not empty.
  ChainLoops(const Chain& chain, std::span<const Shape> inputs, const Shape& output, int workers,
             ScratchLayout scratch);

  void run(std::span<const float* const> inputs, float* output, Workers& workers, std::byte* scratch) const;

 private:
  void run_block(std::span<const float* const> inputs, float* output, int64_t block, float* results) const;

  const Chain& chain_;
  // Its last two axes are the rows and columns that blocks are cut from.
  StridedWalk walk_;
  int64_t rows_;
  int64_t block_rows_;
  int64_t block_columns_;
  int64_t row_blocks_;
  int64_t column_blocks_;
  ScratchPart<> results_;
};

Tuned make_chain_operator(const Node& node, Chain chain);

}  // namespace ferrule::cpu
