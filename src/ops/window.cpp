#include "ops/window.h"

namespace ferrule {

Ints window_attribute(const Attributes& attributes, std::string_view name, int64_t least) {
  constexpr int64_t kMost = INT32_MAX;
  Ints values = attributes.integers(name);
  for (const int64_t value : values) {
    require(value >= least && value <= kMost, "{} must lie in [{}, {}], found {}", name, least, kMost, values);
  }
  return values;
}

Window::Window(const Attributes& attributes)
    // Some exporters write an empty auto_pad for NOTSET.
    : auto_pad_(attributes.text("auto_pad", "").empty()
                    ? AutoPad::NotSet
                    : attributes.choice<AutoPad>("auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"})),
      ceil_mode_(attributes.flag("ceil_mode") && auto_pad_ == AutoPad::NotSet),
      kernel_shape_(window_attribute(attributes, "kernel_shape", 1)),
      strides_(window_attribute(attributes, "strides", 1)),
      dilations_(window_attribute(attributes, "dilations", 1)),
      pads_(auto_pad_ == AutoPad::NotSet ? window_attribute(attributes, "pads", 0) : Ints()) {}

void Window::check_rank(size_t rank) const {
  const auto check = [&](const Ints& values, std::string_view name, size_t count) {
    require(values.empty() || values.size() == count, "{} must have {} values for {} spatial axes, found {}", name,
            count, rank, values);
  };
  check(kernel_shape_, "kernel_shape", rank);
  check(strides_, "strides", rank);
  check(dilations_, "dilations", rank);
  check(pads_, "pads", 2 * rank);
}

Dims Window::kernel_dims(size_t rank, const Dims& kernel) const {
  require(rank == kernel.size(), "the input has {} spatial axes and the kernel {}", rank, kernel.size());
  check_rank(rank);
  Dims sizes = kernel;
  for (size_t axis = 0; axis < rank; ++axis) {
    if (!kernel_shape_.empty()) sizes[axis] = unify(kernel[axis], kernel_shape_[axis], "kernel sizes");
    require(!sizes[axis].is_number() || sizes[axis].number() > 0, "the kernel is empty along spatial axis {}", axis);
  }
  return sizes;
}

size_t Window::tensor_rank(std::initializer_list<const Fact*> facts) const {
  for (const Fact* fact : facts) {
    if (fact->dims) return spatial_dims(*fact->dims).size() + 2;
  }
  const size_t axes = std::max({kernel_shape_.size(), strides_.size(), dilations_.size(), pads_.size() / 2});
  return axes == 0 ? 0 : axes + 2;
}

WindowAxis Window::resolve_axis(size_t axis, int64_t input, int64_t kernel) const {
  WindowAxis result{input, 0, kernel, stride(axis), dilation(axis), pad_begin(axis), pad_end(axis)};
  const int64_t span = checked_add(checked_multiply(kernel - 1, result.dilation), 1);
  if (is_same()) {
    result.output = ceil_divide(input, result.stride);
    const int64_t total = std::max<int64_t>(0, checked_add((result.output - 1) * result.stride, span) - input);
    result.pad_begin = auto_pad_ == AutoPad::SameUpper ? total / 2 : total - total / 2;
    result.pad_end = total - result.pad_begin;
    return result;
  }
  const int64_t padded = checked_add(input, result.pad_begin + result.pad_end);
  result.output =
      (ceil_mode_ ? ceil_divide(padded - span, result.stride) : floor_divide(padded - span, result.stride)) + 1;
  // A window that would start in the end padding is dropped.
  if (ceil_mode_ && result.output > 0 && (result.output - 1) * result.stride >= input + result.pad_begin)
    --result.output;
  require(result.output >= 0, "a window of {} does not fit the padded size {} along spatial axis {}", span, padded,
          axis);
  return result;
}

Dims Window::output_dims(const Dims& input, const Dims& kernel) const {
  const Dims sizes = kernel_dims(input.size(), kernel);
  Dims output;
  for (size_t axis = 0; axis < input.size(); ++axis) {
    const Dim& size = sizes[axis];
    if (input[axis].is_number() && size.is_number()) {
      output.emplace_back(resolve_axis(axis, input[axis].number(), size.number()).output);
    } else if (is_same()) {
      output.push_back(ceil_divide(input[axis], stride(axis)));
    } else if (stride(axis) == 1 && !ceil_mode_) {
      output.push_back(input[axis] + pad_begin(axis) + pad_end(axis) - (size - 1) * dilation(axis));
    } else {
      output.emplace_back();
    }
  }
  return output;
}

std::vector<WindowAxis> Window::resolve(const Ints& input, const Ints& kernel) const {
  kernel_dims(input.size(), to_dims(kernel));
  std::vector<WindowAxis> axes;
  axes.reserve(input.size());
  for (size_t axis = 0; axis < input.size(); ++axis) axes.push_back(resolve_axis(axis, input[axis], kernel[axis]));
  return axes;
}

Dims spatial_dims(const Dims& dims) {
  require(dims.size() >= 3, "expected batch, channel and spatial axes, found the shape {}", dims);
  return {dims.begin() + 2, dims.end()};
}

Ints spatial_sizes(const Shape& shape) {
  require(shape.rank() >= 3, "expected batch, channel and spatial axes, found the shape {}", shape);
  return {shape.begin() + 2, shape.end()};
}

}  // namespace ferrule
