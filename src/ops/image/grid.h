// Where GridSample reads, for its plain and tuned kernels.
#pragma once

#include "graph/attributes.h"
#include "ops/image/stencil.h"

namespace ferrule {

class GridSampling {
 public:
  enum class Mode { Linear, Nearest, Cubic };
  static constexpr double kCubicCoefficient = -0.75;

  explicit GridSampling(const Attributes& attributes);

  Mode mode() const { return mode_; }

  // In the grid's own precision, which decides where ties fall.
  template <class T>
  T position(T coordinate, int64_t size) const {
    const T shifted = coordinate + 1;
    return aligns_corners_ ? shifted / 2 * static_cast<T>(size - 1) : (shifted * static_cast<T>(size) - 1) / 2;
  }

  AxisTaps taps_at(double at, int64_t size) const;

 private:
  enum class Padding { Zeros, Border, Reflection };

  double reflect(double at, int64_t size) const;
  int64_t pixel_for(int64_t index, int64_t size) const;

  Mode mode_;
  Padding padding_;
  bool aligns_corners_;
};

}  // namespace ferrule
