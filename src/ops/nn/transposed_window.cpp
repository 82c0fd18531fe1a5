#include "ops/nn/transposed_window.h"

namespace ferrule {

TransposedWindow::TransposedWindow(const Attributes& attributes)
    : window_(attributes),
      output_padding_(window_attribute(attributes, "output_padding", 0)),
      output_shape_(window_attribute(attributes, "output_shape", 0)) {}

Dim TransposedWindow::uncropped(size_t axis, const Dim& input, const Dim& kernel) const {
  const int64_t extra = output_padding_.empty() ? 0 : output_padding_[axis];
  return (input - 1) * window_.stride(axis) + (kernel - 1) * window_.dilation(axis) + (extra + 1);
}

Dims TransposedWindow::output_dims(const Dims& input, const Dims& kernel) const {
  const size_t rank = input.size();
  const Dims sizes = window_.kernel_dims(rank, kernel);
  require(output_padding_.empty() || output_padding_.size() == rank, "output_padding must have {} values, found {}",
          rank, output_padding_);
  if (!output_shape_.empty()) {
    // Some exporters list the batch and channel axes too.
    require(output_shape_.size() == rank || output_shape_.size() == rank + 2,
            "output_shape must have {} values, found {}", rank, output_shape_);
    return {output_shape_.end() - std::ssize(input), output_shape_.end()};
  }
  Dims output;
  for (size_t axis = 0; axis < rank; ++axis) {
    output.push_back(window_.is_same()
                         ? input[axis] * window_.stride(axis)
                         : uncropped(axis, input[axis], sizes[axis]) - window_.pad_begin(axis) - window_.pad_end(axis));
  }
  return output;
}

std::vector<WindowAxis> TransposedWindow::resolve(const Ints& input, const Ints& kernel) const {
  const Dims output = output_dims(to_dims(input), to_dims(kernel));
  std::vector<WindowAxis> axes;
  for (size_t axis = 0; axis < input.size(); ++axis) {
    const int64_t cropped = (uncropped(axis, input[axis], kernel[axis]) - output[axis]).number();
    int64_t begin = window_.pad_begin(axis);
    if (window_.is_same()) {
      begin = window_.auto_pad() == Window::AutoPad::SameUpper ? floor_divide(cropped, 2) : ceil_divide(cropped, 2);
    } else if (!output_shape_.empty()) {
      // An output_shape that is larger than needed grows at the end, as output_padding would.
      begin = std::max<int64_t>(0, ceil_divide(cropped, 2));
    }
    axes.push_back({output[axis].number(), input[axis], kernel[axis], window_.stride(axis), window_.dilation(axis),
                    begin, cropped - begin});
  }
  return axes;
}

}  // namespace ferrule
