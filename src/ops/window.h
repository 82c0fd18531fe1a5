// The geometry of a sliding window, shared by convolution and pooling, plain and tuned.
#pragma once

#include <vector>

#include "graph/graph.h"

namespace ferrule {

// One spatial axis, once the input's size is known. Tap t of output o reads position(o, t), which is padding unless
// it lies in [0, input).
struct WindowAxis {
  int64_t input = 1;
  int64_t output = 1;
  int64_t kernel = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t pad_begin = 0;
  int64_t pad_end = 0;  // as declared: with ceil_mode the last window may reach past it

  int64_t position(int64_t out, int64_t tap) const { return out * stride - pad_begin + tap * dilation; }
  // The taps of `out` that read the input are [first_tap, last_tap). There may be none.
  int64_t first_tap(int64_t out) const {
    return std::clamp<int64_t>(ceil_divide(-position(out, 0), dilation), 0, kernel);
  }
  int64_t last_tap(int64_t out) const {
    return std::clamp(ceil_divide(input - position(out, 0), dilation), first_tap(out), kernel);
  }
  // How many taps of `out` read the input or its declared padding: an average's divisor under count_include_pad.
  int64_t padded_taps(int64_t out) const {
    return std::clamp<int64_t>(ceil_divide(input + pad_end - position(out, 0), dilation), 0, kernel);
  }
};

// The attributes auto_pad, ceil_mode, dilations, kernel_shape, pads and strides.
class Window {
 public:
  enum class AutoPad { NotSet, Valid, SameUpper, SameLower };

  explicit Window(const Attributes& attributes);

  // Each takes the sizes of the spatial axes alone.
  Dims output_dims(const Dims& input, const Dims& kernel) const;
  std::vector<WindowAxis> resolve(const Ints& input, const Ints& kernel) const;
  // Checks that the attributes are for this many axes.
  void check_rank(size_t rank) const;
  // The same, and that `kernel` is for as many and agrees with kernel_shape. It gives the better known of the two.
  Dims kernel_dims(size_t rank, const Dims& kernel) const;
  // The rank of the operator's tensors: that of the first of `facts` to have one, or what the attributes imply, or 0.
  size_t tensor_rank(std::initializer_list<const Fact*> facts) const;

  AutoPad auto_pad() const { return auto_pad_; }
  bool is_same() const { return auto_pad_ == AutoPad::SameUpper || auto_pad_ == AutoPad::SameLower; }
  // Empty where the attribute is absent.
  const Ints& kernel_shape() const { return kernel_shape_; }
  int64_t stride(size_t axis) const { return strides_.empty() ? 1 : strides_[axis]; }
  int64_t dilation(size_t axis) const { return dilations_.empty() ? 1 : dilations_[axis]; }
  int64_t pad_begin(size_t axis) const { return pads_.empty() ? 0 : pads_[axis]; }
  int64_t pad_end(size_t axis) const { return pads_.empty() ? 0 : pads_[pads_.size() / 2 + axis]; }

 private:
  WindowAxis resolve_axis(size_t axis, int64_t input, int64_t kernel) const;

  AutoPad auto_pad_;
  bool ceil_mode_;
  Ints kernel_shape_;
  Ints strides_;
  Ints dilations_;
  Ints pads_;
};

// A list of sizes or steps, bounded so that the position arithmetic of every kernel stays far from overflow.
Ints window_attribute(const Attributes& attributes, std::string_view name, int64_t least);

// The sizes after the batch and channel axes.
Dims spatial_dims(const Dims& dims);
Ints spatial_sizes(const Shape& shape);

}  // namespace ferrule
