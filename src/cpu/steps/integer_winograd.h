// 3 x 3 convolutions from bytes to bytes by Winograd's method, whose sums are as exact as the direct ones.
#pragma once

#include "cpu/steps/integer_loops.h"
#include "kernels/integer_winograd.h"

namespace ferrule::cpu {

// Null unless the method fits this NhwcInt8Conv, whose weights must be centred, and is faster.
const kernels::IntegerWinogradKernels* winograd_kernels_for(const Node& node, const Machine& machine);

// It starts with the sums of the filters, as what ByteWeights packs does.
std::shared_ptr<const std::byte> pack_for_winograd(const Lowering& lowering,
                                                   const kernels::IntegerWinogradKernels& kernels,
                                                   const EdgePtr& weights);

class IntegerWinogradLoops {
 public:
  IntegerWinogradLoops(const Machine& machine, const kernels::IntegerWinogradKernels& kernels, const Geometry& geometry,
                       int64_t filters, InputForm input, bool gives_channels_first, int workers, ScratchLayout scratch);

  void run(const IntegerOperands& operands, Workers& workers, std::byte* scratch) const;

 private:
  void run_block(const IntegerOperands& operands, const std::uint8_t* image, int64_t index, int worker,
                 std::byte* scratch) const;

  const kernels::IntegerWinogradKernels& kernels_;
  const kernels::ByteKernels& bytes_;
  Geometry geometry_;
  int64_t filters_;
  ByteImage image_;
  int64_t tiles_;
  int64_t tile_blocks_;
  int64_t filter_blocks_ = 1;
  int64_t place_stride_;
  ScratchPart<std::int16_t> inputs_;
  ScratchPart<std::int32_t> row_terms_;
  ScratchPart<std::int32_t> sums_;
  std::optional<ScratchPart<std::uint8_t>> untransposed_;
};

}  // namespace ferrule::cpu
