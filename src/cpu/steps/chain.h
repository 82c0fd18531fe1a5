// Chains of element-wise functions with broadcasting, run in one pass over blocks that stay in the first-level cache.
#pragma once

#include <array>
#include <memory>
#include <span>
#include <vector>

#include "cpu/operators/functions.h"
#include "cpu/steps/step.h"
#include "ops/broadcast.h"

namespace ferrule::kernels {
struct MapInputs;
}

namespace ferrule::cpu {

// A ChainInstruction with its kernel, which is one of the three.
struct KernelInstruction {
  kernels::UnaryKernel unary = nullptr;
  kernels::BinaryKernel binary = nullptr;
  bool (*map)(const kernels::MapInputs&, void*, int64_t) = nullptr;
  kernels::Parameters parameters{};
  size_t operand_count = 0;
  std::array<ChainOperand, 3> operands{};
  int64_t width = 0;  // of an element of the result
};

struct KernelChain {
  kernels::Isa isa{};
  std::vector<KernelInstruction> instructions;
  std::array<int64_t, kMostChainInputs> input_widths{};
};
KernelChain with_kernels(const Chain& chain, const Machine& machine);

// A chain's loops for one set of shapes.
class ChainLoops {
 public:
  // The chain must outlive it. The output is not empty.
  ChainLoops(const KernelChain& chain, std::span<const Shape> inputs, const Shape& output, int workers,
             ScratchLayout scratch);
  ~ChainLoops();

  // False if an integer was divided by zero.
  bool run(std::span<const void* const> inputs, void* output, Workers& workers, std::byte* scratch) const;

 private:
  class Blocks;
  std::unique_ptr<const Blocks> blocks_;
};

}  // namespace ferrule::cpu
