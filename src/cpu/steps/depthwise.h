#pragma once

#include "cpu/steps/convolution.h"
#include "kernels/window.h"

namespace ferrule::cpu {

// A convolution whose groups are one channel with a few filters, or a few channels with as many filters.
class Depthwise final : public ConvolutionLayer {
 public:
  Depthwise(const LayerSpec& spec, const Lowering& lowering);

  int64_t multiplier() const { return filters() / groups() / group_channels(); }

  // Computes the output row `y` of an image with that geometry.
  void run_row(const Geometry& geometry, const kernels::WindowRow& row, int64_t y,
               const kernels::Epilogue& epilogue) const;

  std::unique_ptr<ProductLoops> loops(const Shape& input, const Shape& output, int workers,
                                      ScratchLayout scratch) const override;

 private:
  std::shared_ptr<const float> weights_;
};

}  // namespace ferrule::cpu
