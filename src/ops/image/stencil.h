// Sampling an N-dimensional channel between its pixels.
#pragma once

#include <array>
#include <cmath>
#include <span>
#include <vector>

#include "base/checked.h"

namespace ferrule {

struct Tap {
  int64_t offset;
  double weight;
};

// The pixels that a sample takes along one axis.
class AxisTaps {
 public:
  explicit AxisTaps(int64_t size = 0) : size_(size) {}

  // The two pixels around a position.
  static AxisTaps linear(double at, int64_t size) {
    AxisTaps taps(size);
    if (at > -1 && at < static_cast<double>(size)) {
      const double below = std::floor(at);
      taps.add(static_cast<int64_t>(below), 1 - (at - below));
      taps.add(static_cast<int64_t>(below) + 1, at - below);
    }
    return taps;
  }

  int64_t size() const { return size_; }
  std::span<const Tap> taps() const { return {taps_.data(), count_}; }

  // At most four times. A pixel outside the axis counts as zero.
  void add(int64_t index, double weight) {
    if (index < 0 || index >= size_ || weight == 0) return;
    for (size_t tap = 0; tap < count_; ++tap) {
      if (taps_[tap].offset == index) return void(taps_[tap].weight += weight);
    }
    taps_.at(count_++) = {index, weight};
  }

 private:
  int64_t size_;
  size_t count_ = 0;
  std::array<Tap, 4> taps_{};
};

// The product of the axes' taps, from the outermost axis on. It never has more taps than the channel has pixels.
class Stencil {
 public:
  void reset(double weight = 1) { taps_.assign(1, {0, weight}); }

  void extend(const AxisTaps& axis) {
    longer_.clear();
    for (const Tap& outer : taps_) {
      for (const Tap& tap : axis.taps()) {
        longer_.push_back({outer.offset * axis.size() + tap.offset, outer.weight * tap.weight});
      }
    }
    taps_.swap(longer_);
  }

  const std::vector<Tap>& taps() const { return taps_; }

  template <class T>
  T sample(const T* channel) const {
    double sum = 0;
    for (const Tap& tap : taps_) sum += tap.weight * channel[tap.offset];
    return static_cast<T>(sum);
  }

 private:
  std::vector<Tap> taps_;
  std::vector<Tap> longer_;
};

}  // namespace ferrule
