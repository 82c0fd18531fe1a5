#pragma once

#include "cpu/steps/convolution.h"

namespace ferrule::cpu {

// A convolution with as many filters as channels, in groups of one channel or a few.
class Depthwise final : public ConvolutionOperator {
 public:
  static bool suits(const Node& node, const Machine& machine);

  Depthwise(Node& node, const Fusion& fusion, Lowering& lowering);

  // Computes the output row `y` of an image with that geometry.
  void run_row(const Geometry& geometry, const kernels::WindowRow& row, int64_t y,
               const kernels::Epilogue& epilogue) const;

 private:
  std::unique_ptr<ProductLoops> loops(const Shape& input, const Shape& output, int workers,
                                      ScratchLayout scratch) const override;
};

}  // namespace ferrule::cpu
