#include "ops/image/resizing.h"

#include <cmath>

namespace ferrule {
namespace {

constexpr size_t kRoi = 1;
constexpr size_t kSizes = 3;

// The product is rounded to float32 first, so that 10 times 0.7 is 7, as the model's author meant.
Dim scaled(const Dim& size, float scale) {
  require(scale > 0 && scale < 0x1p48F, "scales must be positive and finite, found {}", scale);
  if (std::trunc(scale) == scale) return size * static_cast<int64_t>(scale);
  return size.is_number() ? saturate_to<int64_t>(static_cast<float>(size.number()) * scale) : Dim();
}

}  // namespace

struct Resizing::Axis {
  size_t index;
  int64_t input;
  int64_t output;
  Scale scale{};
  double start = 0;  // of the region of interest
  double end = 1;
};

Resizing::Resizing(const Node& node)
    : is_legacy_(node.op_type == "Upsample" || node.opset < 11),
      scales_input_(is_legacy_ ? 1 : 2),
      mode_(node.attributes.choice<Mode>("mode", {"nearest", "linear", "cubic"})),
      coordinates_(is_legacy_ ? Coordinates::Asymmetric
                              : node.attributes.choice<Coordinates>(
                                    "coordinate_transformation_mode",
                                    {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
                                     "asymmetric", "tf_crop_and_resize", "tf_half_pixel_for_nn"})),
      rounding_(node.attributes.choice<Rounding>("nearest_mode",
                                                 {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"})),
      aspect_ratio_(
          node.attributes.choice<AspectRatio>("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"})),
      antialiases_(node.attributes.flag("antialias")),
      excludes_outside_(node.attributes.flag("exclude_outside")),
      cubic_coefficient_(mode_ != Mode::Cubic ? 0 : node.attributes.get<float>("cubic_coeff_a")),
      extrapolation_value_(is_legacy_ ? 0 : node.attributes.get<float>("extrapolation_value")),
      axes_(node.attributes.integers("axes")) {
  if (node.op_type == "Upsample" && node.opset < 9) {
    const auto& scales = node.attributes.get<Floats>("scales");
    fixed_scales_ = Tensor::from({std::ssize(scales)}, scales);
  }
}

std::vector<size_t> Resizing::axes_for(size_t rank) const {
  std::vector<size_t> axes;
  for (size_t axis = 0; axes_.empty() && axis < rank; ++axis) axes.push_back(axis);
  for (const int64_t axis : axes_) {
    require(std::ranges::count(axes, checked_axis(axis, rank)) == 0, "axes must not repeat, found {}", axes_);
    axes.push_back(checked_axis(axis, rank));
  }
  return axes;
}

Resizing::Scale Resizing::common_scale(const Ints& input, const Ints& sizes) const {
  Scale best;
  for (size_t index = 0; index < input.size(); ++index) {
    require(input[index] > 0, "an empty input has no aspect ratio to keep");
    const Scale scale{static_cast<double>(sizes[index]), static_cast<double>(input[index])};
    if (index == 0 || (scale.value() < best.value()) == (aspect_ratio_ == AspectRatio::NotLarger)) best = scale;
  }
  return best;
}

Dims Resizing::sized(const Dims& input, const Dims& sizes) const {
  if (aspect_ratio_ == AspectRatio::Stretch) return sizes;
  const std::optional<Ints> from = to_numbers(input);
  const std::optional<Ints> to = to_numbers(sizes);
  if (!from || !to) return Dims(input.size());
  const Scale scale = common_scale(*from, *to);
  Dims output;
  for (const int64_t size : *from) {
    output.emplace_back(
        saturate_to<int64_t>(std::round(static_cast<double>(size) * scale.numerator / scale.denominator)));
  }
  return output;
}

void Resizing::infer_types(const Inference& node) const {
  node.set_dtype(0, mode_ == Mode::Nearest ? node.dtype(0) : node.check_dtype(0, types::kNumbers));
  if (!is_legacy_) node.check_dtype(kRoi, types::kFloats);
  node.check_dtype(scales_input_, DType::Float32);
  node.check_dtype(kSizes, DType::Int64);
}

void Resizing::infer_shapes(const Inference& node) const {
  Dims dims = node.dims(0);
  const std::vector<size_t> axes = axes_for(dims.size());
  // An empty input counts as omitted.
  const auto count_of = [&](size_t index) { return node.has_input(index) ? product(node.dims(index)) : 0; };
  const Dim scale_count = fixed_scales_ ? Dim(fixed_scales_->shape()[0]) : count_of(scales_input_);
  const Dim size_count = count_of(kSizes);
  require(!scale_count.is_number() || !size_count.is_number() || scale_count.is(0) || size_count.is(0),
          "scales and sizes must not both be given");
  require(maybe_equal(scale_count + size_count, std::ssize(axes)), "expected {} scales or sizes, found {}", axes.size(),
          scale_count + size_count);
  require(
      coordinates_ != Coordinates::Crop || count_of(kRoi).is(0) || maybe_equal(count_of(kRoi), 2 * std::ssize(axes)),
      "roi must hold {} numbers, found {}", 2 * axes.size(), count_of(kRoi));

  Dims input;
  for (const size_t axis : axes) input.push_back(dims[axis]);
  Dims output(axes.size());
  const Tensor* scales = fixed_scales_ ? &*fixed_scales_ : node.constant(scales_input_);
  const std::optional<Dims> sizes = node.elements(kSizes);
  if (sizes && sizes->size() == axes.size()) {
    output = sized(input, *sizes);
  } else if (scales != nullptr && scales->size() == axes.size()) {
    for (size_t index = 0; index < axes.size(); ++index)
      output[index] = scaled(input[index], scales->data<float>()[index]);
  }
  for (size_t index = 0; index < axes.size(); ++index) dims[axes[index]] = output[index];
  require(!product(node.dims(0)).is(0) || maybe_equal(product(dims), 0), "cannot resize the empty shape {} to {}",
          node.dims(0), dims);
  node.set_dims(0, std::move(dims));
}

double Resizing::source_of(const Axis& axis, int64_t out) const {
  const auto x = static_cast<double>(out);
  const auto last_input = static_cast<double>(axis.input - 1);
  const auto last_output = static_cast<double>(axis.output - 1);
  const auto unscaled = [&](double value) {
    const double exact = value * axis.scale.denominator / axis.scale.numerator;
    // A scale of a third is not exact in float32. Its error must not move a whole or a half pixel off its tie.
    const double tie = std::round(2 * exact) / 2;
    return axis.scale.denominator == 1 && std::abs(exact - tie) <= std::min(std::abs(exact) * 0x1p-24, 0x1p-8) ? tie
                                                                                                               : exact;
  };
  switch (coordinates_) {
    case Coordinates::HalfPixel: return unscaled(x + 0.5) - 0.5;
    case Coordinates::HalfPixelSymmetric: return unscaled(x - last_output / 2) + last_input / 2;
    case Coordinates::PytorchHalfPixel: return axis.output > 1 ? unscaled(x + 0.5) - 0.5 : 0;
    case Coordinates::AlignCorners: return axis.output > 1 ? x * last_input / last_output : 0;
    case Coordinates::Asymmetric: return unscaled(x);
    case Coordinates::HalfPixelForNearest: return unscaled(x + 0.5);
    case Coordinates::Crop: break;
  }
  if (axis.output == 1) return (axis.start + axis.end) * last_input / 2;
  return (axis.start * (last_output - x) + axis.end * x) * last_input / last_output;
}

int64_t Resizing::nearest_to(const Axis& axis, double source) const {
  const Rounding legacy = axis.scale.value() < 1 ? Rounding::Ceil : Rounding::Floor;
  switch (is_legacy_ ? legacy : rounding_) {
    case Rounding::HalfDown: return saturate_to<int64_t>(std::ceil(source - 0.5));
    case Rounding::HalfUp: return saturate_to<int64_t>(std::floor(source + 0.5));
    case Rounding::Floor: return saturate_to<int64_t>(std::floor(source));
    case Rounding::Ceil: break;
  }
  return saturate_to<int64_t>(std::ceil(source));
}

AxisSampling Resizing::sample(const Axis& axis) const {
  // Antialiasing widens the filter by as much as the axis shrinks.
  const double squeeze = antialiases_ ? std::min(axis.scale.value(), 1.0) : 1;
  const auto reach = static_cast<int64_t>(std::ceil((mode_ == Mode::Cubic ? 2 : 1) / squeeze));
  const int64_t taps = mode_ == Mode::Nearest ? 1 : 2 * reach;
  AxisSampling sampling{axis.index, axis.input, axis.output, taps, {axis.output, taps}, {axis.output, taps}};
  for (int64_t out = 0; out < axis.output; ++out) {
    const std::span indices(sampling.indices.row(out), static_cast<size_t>(taps));
    const std::span weights(sampling.weights.row(out), static_cast<size_t>(taps));
    const double source = source_of(axis, out);
    const bool is_inside = source >= 0 && source <= static_cast<double>(axis.input - 1);
    const bool is_outside = coordinates_ == Coordinates::Crop && !is_inside;
    if (is_outside || mode_ == Mode::Nearest) {
      std::ranges::fill(indices, is_outside ? AxisSampling::kOutside
                                            : std::clamp<int64_t>(nearest_to(axis, source), 0, axis.input - 1));
      std::ranges::fill(weights, 1);
      continue;
    }
    int64_t at = static_cast<int64_t>(std::floor(source)) - reach + 1;
    double total = 0;
    for (size_t tap = 0; tap < indices.size(); ++tap, ++at) {
      const double distance = std::abs(static_cast<double>(at) - source) * squeeze;
      indices[tap] = std::clamp<int64_t>(at, 0, axis.input - 1);
      weights[tap] = mode_ == Mode::Cubic ? cubic_weight(distance, cubic_coefficient_) : std::max(0.0, 1 - distance);
      if (excludes_outside_ && indices[tap] != at) weights[tap] = 0;
      total += weights[tap];
    }
    for (double& weight : weights) weight /= total == 0 ? 1 : total;
  }
  return sampling;
}

std::vector<AxisSampling> Resizing::resolve(const CallShapes& call) const {
  const Shape& from = call.input(0).shape;
  const std::vector<size_t> axes = axes_for(from.rank());
  const auto numbers = [&](size_t index) {
    return call.has_input(index) ? to_doubles(call.contents(index)) : std::vector<double>();
  };
  const std::vector<double> scales = fixed_scales_ ? to_doubles(*fixed_scales_) : numbers(scales_input_);
  const std::vector<double> roi = coordinates_ == Coordinates::Crop ? numbers(kRoi) : std::vector<double>();
  std::optional<Scale> common;
  if (scales.empty() && !axes.empty() && aspect_ratio_ != AspectRatio::Stretch) {
    Ints input;
    for (const size_t axis : axes) input.push_back(from[axis]);
    common = common_scale(input, to_integers(call.contents(kSizes)));
  }
  std::vector<AxisSampling> samplings;
  for (size_t index = 0; index < from.rank(); ++index) {
    const auto listed = static_cast<size_t>(std::ranges::find(axes, index) - axes.begin());
    if (listed == axes.size()) continue;
    Axis axis{index, from[index], call.output().shape[index]};
    axis.scale = scales.empty()
                     ? common.value_or(Scale{static_cast<double>(axis.output), static_cast<double>(axis.input)})
                     : Scale{scales[listed]};
    if (!roi.empty()) {
      axis.start = roi[listed];
      axis.end = roi[axes.size() + listed];
    }
    if (axis.scale.value() != 1 || axis.start != 0 || axis.end != 1) samplings.push_back(sample(axis));
  }
  return samplings;
}

}  // namespace ferrule
