// Chains of element-wise functions with broadcasting, run in one pass over blocks that stay in the first-level cache.
#pragma once

#include <span>
#include <vector>

#include "cpu/operators/functions.h"
#include "cpu/steps/step.h"
#include "ops/broadcast.h"

namespace ferrule::cpu {

// A ChainInstruction with its kernel, which is one of the two.
struct KernelInstruction {
  kernels::UnaryKernel unary = nullptr;
  kernels::BinaryKernel binary = nullptr;
  kernels::Parameters parameters{};
  ChainOperand a{};
  ChainOperand b{};
};

using KernelChain = std::vector<KernelInstruction>;
KernelChain with_kernels(const Chain& chain, const Machine& machine);

// A chain's loops for one set of shapes.
class ChainLoops {
 public:
  // The chain must outlive it. The output is not empty.
  ChainLoops(const KernelChain& chain, std::span<const Shape> inputs, const Shape& output, int workers,
             ScratchLayout scratch);

  void run(std::span<const float* const> inputs, float* output, Workers& workers, std::byte* scratch) const;

 private:
  void run_block(std::span<const float* const> inputs, float* output, int64_t block, float* results) const;

  const KernelChain& chain_;
  // Its last two axes are the rows and columns that blocks are cut from.
  StridedWalk walk_;
  int64_t rows_;
  int64_t block_rows_;
  int64_t block_columns_;
  int64_t row_blocks_;
  int64_t column_blocks_;
  ScratchPart<> results_;
};

}  // namespace ferrule::cpu
