// Sampling float32 images between their pixels, at places that a run's data chooses.
#pragma once

#include "cpu/steps/step.h"
#include "kernels/lines.h"
#include "kernels/moves.h"

namespace ferrule::cpu {

// The weighted pixels of a few points, in a worker's scratch memory.
class PointTaps {
 public:
  static constexpr int64_t kMostPoints = 128;

  PointTaps(std::int32_t* positions, float* weights) : positions_(positions), weights_(weights) { starts_[0] = 0; }

  void add(int64_t pixel, float weight) {
    positions_[size_] = static_cast<std::int32_t>(pixel);
    weights_[size_++] = weight;
  }
  void end_point() { starts_[++points_] = size_; }
  void clear() { points_ = size_ = 0; }

  int64_t points() const { return points_; }
  int64_t size() const { return size_; }
  kernels::TapLists lists() const { return {starts_, positions_, weights_}; }

 private:
  std::int32_t* positions_;
  float* weights_;
  int64_t starts_[kMostPoints + 1];
  int64_t points_ = 0;
  int64_t size_ = 0;
};

// All channels of an image share a point's taps. So where it pays, it first moves the channels last, and then takes
// them in vectors.
class Sampler {
 public:
  struct Sizes {
    int64_t images;
    int64_t channels;
    int64_t pixels;     // at most INT32_MAX
    int64_t most_taps;  // of a PointTaps
    double taps;        // roughly, of all points
  };

  Sampler(kernels::Isa isa, const Sizes& sizes, bool takes_largest, int workers, ScratchLayout scratch);

  // Once a run, before any sample. Gives what stands for `x` there.
  const float* prepare(const float* x, Workers& workers, std::byte* scratch) const;

  PointTaps taps(std::byte* scratch, int worker) const {
    return {positions_.in(scratch, worker), weights_.in(scratch, worker)};
  }

  // Writes a row of the points' values for each channel.
  void sample(const float* prepared, int64_t image, const PointTaps& taps, float* to, int64_t channel_stride,
              std::byte* scratch, int worker) const;

 private:
  Sizes sizes_;
  kernels::BlendKernel blend_;
  kernels::PlaneCopy copy_;
  bool moves_channels_;
  ScratchPart<> moved_;
  ScratchPart<> values_;
  ScratchPart<std::int32_t> positions_;
  ScratchPart<> weights_;
};

}  // namespace ferrule::cpu
