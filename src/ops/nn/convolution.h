// The attributes, rule and plain kernel of a convolution, for Conv and the operators that are built on it.
#pragma once

#include "ops/nn/checks.h"
#include "ops/window.h"

namespace ferrule {

class Convolution {
 public:
  explicit Convolution(const Node& node) : window_(node.attributes), groups_(count_attribute(node, "group")) {}

  // Sets the shape of output 0, and gives it, from input 0 and the inputs at these two places. The bias may be omitted,
  // and ranks may be unknown.
  std::optional<Dims> infer_shapes(const Inference& node, size_t weights, size_t bias) const;

  std::vector<WindowAxis> axes(const TensorView& x, const TensorView& weights) const {
    return window_.resolve(spatial_sizes(x.shape), spatial_sizes(weights.shape));
  }
  int64_t groups() const { return groups_; }

  // All have one type: float32, float64 or int32. `bias` may be null.
  void run(const TensorView& x, const TensorView& weights, const TensorView* bias, const TensorView& y,
           Workers& workers) const;

 private:
  Window window_;
  int64_t groups_;
};

// Sets each channel of `y` to its element of `bias`, or to zero where that is null.
void fill_with_bias(const TensorView* bias, const TensorView& y);

}  // namespace ferrule
