// The geometry of ConvTranspose, for plain and tuned kernels.
#pragma once

#include "ops/window.h"

namespace ferrule {

// A Window's attributes, with output_padding and output_shape.
class TransposedWindow {
 public:
  explicit TransposedWindow(const Attributes& attributes);

  // Each takes the sizes of the spatial axes alone.
  Dims output_dims(const Dims& input, const Dims& kernel) const;
  // The axes of the convolution that this is the transpose of. So `input` is the size of the result, `output` is that
  // of the operand, and tap t of the operand's element i adds to position(i, t). Pads may be negative.
  std::vector<WindowAxis> resolve(const Ints& input, const Ints& kernel) const;

  const Window& window() const { return window_; }

 private:
  Dim uncropped(size_t axis, const Dim& input, const Dim& kernel) const;

  Window window_;
  Ints output_padding_;
  Ints output_shape_;
};

}  // namespace ferrule
