// Where RoiAlign reads, for its plain and tuned kernels.
#pragma once

#include <cmath>

#include "base/function_ref.h"
#include "graph/graph.h"

namespace ferrule {

// Where one bin of a region samples one axis.
struct Bin {
  struct Sample {
    int64_t pixels[2];
    double weights[2];
  };

  double start;
  double length;
  double count;  // of the samples, with those outside the image, which are zeros
  int64_t size;  // of the image

  // Visits those inside, in order. The time is bounded by the image's size, however large the region is.
  void for_each_sample(FunctionRef<void(const Sample&)> visit) const;
};

struct RegionSampling {
  explicit RegionSampling(const Node& node);

  // The region's extent is worked out in the tensor's precision, which decides how many samples a bin takes.
  template <class T>
  Bin bin(T from, T to, int64_t index, int64_t bins, int64_t size) const {
    const T shift = shifts ? 0.5 : 0;
    const T start = from * scale - shift;
    const T extent = to * scale - shift - start;
    const double length = (shifts ? extent : std::max<T>(extent, 1)) / static_cast<T>(bins);
    return {start + static_cast<double>(index) * length, length,
            sampling_ratio > 0 ? static_cast<double>(sampling_ratio) : std::max(std::ceil(length), 0.0), size};
  }

  bool takes_largest;
  bool shifts;
  int64_t height;
  int64_t width;
  int64_t sampling_ratio;
  float scale;
};

}  // namespace ferrule
