// The geometry of Resize and Upsample, for plain and tuned kernels. Each axis is resampled by itself.
#pragma once

#include <cmath>
#include <optional>
#include <vector>

#include "ops/call_shapes.h"
#include "ops/nn/scratch.h"

namespace ferrule {

// Output o is the sum over t < taps of weights.row(o)[t] times the input at indices.row(o)[t]. Every index is inside
// the input, except that an output that takes the extrapolation value has a first index of kOutside.
struct AxisSampling {
  static constexpr int64_t kOutside = -1;

  size_t axis;
  int64_t input;
  int64_t output;
  int64_t taps;  // 1 for nearest, 2 for linear, 4 for cubic, and more with antialiasing
  Scratch<int64_t> indices;
  Scratch<double> weights;
};

// The weight of a sample at `distance` in cubic convolution with the coefficient `a`.
inline double cubic_weight(double distance, double a) {
  const double x = std::abs(distance);
  if (x <= 1) return ((a + 2) * x - (a + 3)) * x * x + 1;
  return x < 2 ? a * (x - 1) * (x - 2) * (x - 2) : 0;
}

class Resizing {
 public:
  enum class Mode { Nearest, Linear, Cubic };

  // Takes a Resize or an Upsample node of any opset.
  explicit Resizing(const Node& node);

  void infer_types(const Inference& node) const;
  void infer_shapes(const Inference& node) const;

  // The axes that change, in rising order, for an output that is not empty.
  std::vector<AxisSampling> resolve(const CallShapes& call) const;

  Mode mode() const { return mode_; }
  // Whether a result halfway between two integers goes up, as in Pillow and ONNX Runtime, rather than to the even one.
  bool rounds_halves_up(DType dtype) const { return antialiases_ && dtype == DType::UInt8; }
  float extrapolation_value() const { return extrapolation_value_; }

 private:
  enum class Coordinates {
    HalfPixel,
    HalfPixelSymmetric,
    PytorchHalfPixel,
    AlignCorners,
    Asymmetric,
    Crop,
    HalfPixelForNearest
  };
  enum class Rounding { HalfDown, HalfUp, Floor, Ceil };
  enum class AspectRatio { Stretch, NotLarger, NotSmaller };
  struct Axis;
  // A scale as a fraction, so that coordinates that follow from sizes are exact.
  struct Scale {
    double numerator = 1;
    double denominator = 1;
    double value() const { return numerator / denominator; }
  };

  std::vector<size_t> axes_for(size_t rank) const;
  Scale common_scale(const Ints& input, const Ints& sizes) const;
  Dims sized(const Dims& input, const Dims& sizes) const;
  double source_of(const Axis& axis, int64_t out) const;
  int64_t nearest_to(const Axis& axis, double source) const;
  AxisSampling sample(const Axis& axis) const;

  bool is_legacy_;  // before opset 11
  size_t scales_input_;
  Mode mode_;
  Coordinates coordinates_;
  Rounding rounding_;
  AspectRatio aspect_ratio_;
  bool antialiases_;
  bool excludes_outside_;
  float cubic_coefficient_;
  float extrapolation_value_;
  Ints axes_;
  std::optional<Tensor> fixed_scales_;  // Upsample's attribute, before opset 9
};

}  // namespace ferrule
