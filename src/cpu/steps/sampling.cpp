// GridSample, DeformConv and RoiAlign in float32. Each lists the pixels under its points, and a Sampler does the rest.
#include <array>
#include <cmath>

#include "cpu/steps/sampler.h"
#include "cpu/steps/steps.h"
#include "kernels/matrices.h"
#include "ops/image/grid.h"
#include "ops/image/regions.h"
#include "ops/image/resizing.h"
#include "ops/nn/convolution.h"
#include "ops/nn/patches.h"

namespace ferrule::cpu {
namespace {

constexpr int64_t kBand = PointTaps::kMostPoints;

// Adds a point whose taps are the product of each axis's, the outermost first.
void add_point(std::span<const AxisTaps> axes, double weight, PointTaps& taps, int64_t offset = 0) {
  for (const Tap& tap : axes.front().taps()) {
    const int64_t pixel = offset * axes.front().size() + tap.offset;
    if (axes.size() > 1) {
      add_point(axes.subspan(1), weight * tap.weight, taps, pixel);
    } else {
      taps.add(pixel, static_cast<float>(weight * tap.weight));
    }
  }
}

// The common case: a point that lies strictly between four pixels of a plane. False if this is another.
template <class T>
bool add_bilinear_point(T y, T x, int64_t height, int64_t width, float weight, PointTaps& taps) {
  if (!(y > 0 && y < static_cast<T>(height - 1) && x > 0 && x < static_cast<T>(width - 1))) return false;
  const auto row = static_cast<int64_t>(y);
  const auto column = static_cast<int64_t>(x);
  const auto down = static_cast<float>(y - static_cast<T>(row));
  const auto across = static_cast<float>(x - static_cast<T>(column));
  // A weight of 0 would turn an infinity next door into NaN.
  const auto add_row = [&](int64_t pixel, float share) {
    taps.add(pixel, share * (1 - across));
    if (across != 0) taps.add(pixel + 1, share * across);
  };
  add_row(row * width + column, weight * (1 - down));
  if (down != 0) add_row((row + 1) * width + column, weight * down);
  return true;
}

// The same for the sixteen pixels of a cubic sample.
bool add_bicubic_point(float y, float x, int64_t height, int64_t width, PointTaps& taps) {
  if (!(y >= 1 && y < static_cast<float>(height - 2) && x >= 1 && x < static_cast<float>(width - 2))) return false;
  const auto weights_at = [](double at) {
    const double part = at - static_cast<double>(static_cast<int64_t>(at));
    std::array<float, 4> weights{};
    for (int tap = 0; tap < 4; ++tap)
      weights[tap] = static_cast<float>(cubic_weight(tap - 1 - part, GridSampling::kCubicCoefficient));
    return weights;
  };
  const std::array across = weights_at(x);
  int64_t pixel = (static_cast<int64_t>(y) - 1) * width + static_cast<int64_t>(x) - 1;
  for (const float share : weights_at(y)) {
    for (int tap = 0; tap < 4; ++tap) {
      if (share != 0 && across[tap] != 0) taps.add(pixel + tap, share * across[tap]);
    }
    pixel += width;
  }
  return true;
}

class GridPlan final : public Plan {
 public:
  GridPlan(kernels::Isa isa, const CallShapes& call, const GridSampling& sampling)
      : Plan("grid sample"),
        sampling_(sampling),
        sizes_(spatial_sizes(call.input(0).shape)),
        points_(call.output().extent(2, call.output().rank())),
        sampler_(isa, sampler_sizes(call.input(0)), false, call.worker_count(), ScratchLayout(*this)) {}

  void run(const Call& call, std::byte* scratch) const override {
    const float* x = sampler_.prepare(floats(call.input(0)), call.workers(), scratch);
    const int64_t channels = call.output().shape[1];
    const int64_t bands = ceil_divide(points_, kBand);
    const auto run_bands = [&](int64_t first, int64_t last, int worker) {
      PointTaps taps = sampler_.taps(scratch, worker);
      for (int64_t band = first; band < last; ++band, taps.clear()) {
        const int64_t image = band / bands;
        const int64_t start = band % bands * kBand;
        list_taps(floats(call.input(1)) + (image * points_ + start) * std::ssize(sizes_),
                  std::min(kBand, points_ - start), taps);
        sampler_.sample(x, image, taps, floats(call.output()) + image * channels * points_ + start, points_, scratch,
                        worker);
      }
    };
    call.workers().for_ranges(call.output().shape[0] * bands, static_cast<double>(kBand * (16 + channels)), run_bands);
  }

 private:
  using enum GridSampling::Mode;

  Sampler::Sizes sampler_sizes(const TensorInfo& x) const {
    const int64_t taps = int64_t{1} << (sizes_.size() * (sampling_.mode() == Cubic    ? 2
                                                         : sampling_.mode() == Linear ? 1
                                                                                      : 0));
    return {x.shape[0], x.shape[1], x.extent(2, x.rank()), taps * kBand,
            static_cast<double>(x.shape[0] * points_) * static_cast<double>(taps)};
  }

  // A point's coordinates run from the innermost axis out.
  void list_taps(const float* grid, int64_t count, PointTaps& taps) const {
    const GridSampling sampling = sampling_;
    const size_t rank = sizes_.size();
    std::array<AxisTaps, 3> axes;
    for (int64_t point = 0; point < count; ++point, grid += rank, taps.end_point()) {
      if (rank == 2) {
        float y = sampling.position(grid[1], sizes_[0]);
        float x = sampling.position(grid[0], sizes_[1]);
        if (sampling.mode() == Nearest) {
          y = std::rint(y);
          x = std::rint(x);
        }
        if (sampling.mode() == Cubic ? add_bicubic_point(y, x, sizes_[0], sizes_[1], taps)
                                     : add_bilinear_point(y, x, sizes_[0], sizes_[1], 1, taps)) {
          continue;
        }
      }
      for (size_t axis = 0; axis < rank; ++axis) {
        axes[axis] = sampling.taps_at(sampling.position(grid[rank - 1 - axis], sizes_[axis]), sizes_[axis]);
      }
      add_point({axes.data(), rank}, 1, taps);
    }
  }

  const GridSampling& sampling_;
  Ints sizes_;
  int64_t points_;
  Sampler sampler_;
};

struct Deforming {
  explicit Deforming(const Node& node)
      : window(node.attributes),
        groups(count_attribute(node, "group")),
        offset_groups(count_attribute(node, "offset_group")) {}

  Window window;
  int64_t groups;
  int64_t offset_groups;
};

// The samples of a band of windows make a matrix with a row for each channel and tap, which the filters multiply.
class DeformPlan final : public Plan {
 public:
  DeformPlan(kernels::Isa isa, const CallShapes& call, const Deforming& deforming)
      : Plan("deformable conv"),
        deforming_(deforming),
        kernels_(*kernels::matrix_kernels(isa, DType::Float32)),
        axes_(deforming.window.resolve(spatial_sizes(call.input(kX).shape), spatial_sizes(call.input(kWeights).shape))),
        taps_(volume(axes_, &WindowAxis::kernel)),
        windows_(volume(axes_, &WindowAxis::output)),
        channels_(call.input(kX).shape[1] / deforming.offset_groups),
        sampler_(isa,
                 {call.input(kX).shape[0] * deforming.offset_groups, channels_, volume(axes_, &WindowAxis::input),
                  8 * kBand, 2 * static_cast<double>(call.input(kOffsets).size())},
                 false, call.worker_count(), ScratchLayout(*this)),
        patches_(
            ScratchLayout(*this).add(checked_multiply(call.input(kX).shape[1] * kPitch, taps_), call.worker_count())) {}

  void run(const Call& call, std::byte* scratch) const override {
    const float* x = sampler_.prepare(floats(call.input(kX)), call.workers(), scratch);
    const int64_t bands = ceil_divide(windows_, kBand);
    const auto run_bands = [&](int64_t first, int64_t last, int worker) {
      PointTaps taps = sampler_.taps(scratch, worker);
      float* patches = patches_.in(scratch, worker);
      for (int64_t band = first; band < last; ++band) {
        const int64_t start = band % bands * kBand;
        const int64_t count = std::min(kBand, windows_ - start);
        for (int64_t group = 0; group < deforming_.offset_groups; ++group) {
          const int64_t image = band / bands * deforming_.offset_groups + group;
          for (int64_t tap = 0; tap < taps_; ++tap, taps.clear()) {
            list_taps(call, image * taps_ + tap, start, count, taps);
            sampler_.sample(x, image, taps, patches + (group * channels_ * taps_ + tap) * kPitch, taps_ * kPitch,
                            scratch, worker);
          }
        }
        multiply(call, patches, band / bands, start, count);
      }
    };
    call.workers().for_ranges(call.output().shape[0] * bands, 16 * static_cast<double>(call.input(kWeights).size()),
                              run_bands);
  }

 private:
  enum Input : size_t { kX, kWeights, kOffsets, kBias, kMask };
  // An odd number of cache lines.
  static constexpr int64_t kPitch = kBand + 16;

  // `row` counts taps through the offset groups and the batch.
  void list_taps(const Call& call, int64_t row, int64_t start, int64_t count, PointTaps& taps) const {
    const size_t rank = axes_.size();
    const Coordinates tap = coordinates_of(axes_, &WindowAxis::kernel, row % taps_);
    Coordinates out = coordinates_of(axes_, &WindowAxis::output, start);
    const float* shifts = floats(call.input(kOffsets)) + row * std::ssize(axes_) * windows_ + start;
    const float* mask = call.has_input(kMask) ? floats(call.input(kMask)) + row * windows_ + start : nullptr;
    for (int64_t i = 0; i < count; ++i, taps.end_point()) {
      std::array<double, 3> at{};
      for (size_t axis = 0; axis < rank; ++axis) {
        at[axis] = static_cast<double>(axes_[axis].position(out[axis], tap[axis])) +
                   shifts[static_cast<int64_t>(axis) * windows_ + i];
      }
      for (size_t axis = rank; axis-- > 0;) {
        if (++out[axis] < axes_[axis].output) break;
        out[axis] = 0;
      }
      const float weight = mask != nullptr ? mask[i] : 1;
      if (rank == 2 && add_bilinear_point(at[0], at[1], axes_[0].input, axes_[1].input, weight, taps)) continue;
      std::array<AxisTaps, 3> axes;
      for (size_t axis = 0; axis < rank; ++axis) axes[axis] = AxisTaps::linear(at[axis], axes_[axis].input);
      add_point({axes.data(), rank}, weight, taps);
    }
  }

  void multiply(const Call& call, const float* patches, int64_t image, int64_t start, int64_t count) const {
    const TensorView& weights = call.input(kWeights);
    const int64_t filters = weights.shape[0] / deforming_.groups;
    const int64_t depth = weights.shape[1] * taps_;
    for (int64_t group = 0; group < deforming_.groups; ++group) {
      kernels_.multiply({filters,
                         count,
                         depth,
                         {floats(weights) + group * filters * depth, depth},
                         {patches + group * depth * kPitch, kPitch},
                         floats(call.output()) + (image * deforming_.groups + group) * filters * windows_ + start,
                         windows_,
                         call.has_input(kBias) ? floats(call.input(kBias)) + group * filters : nullptr});
    }
  }

  const Deforming& deforming_;
  const kernels::MatrixKernels& kernels_;
  std::vector<WindowAxis> axes_;
  int64_t taps_;
  int64_t windows_;
  int64_t channels_;  // of an offset group
  Sampler sampler_;
  ScratchPart<> patches_;
};

class RegionPlan final : public Plan {
 public:
  RegionPlan(kernels::Isa isa, const CallShapes& call, const RegionSampling& sampling)
      : Plan("region align"),
        sampling_(sampling),
        height_(call.input(0).shape[2]),
        width_(call.input(0).shape[3]),
        bins_(sampling.height * sampling.width),
        sampler_(isa,
                 {call.input(0).shape[0], call.input(0).shape[1], height_ * width_,
                  kFewTaps + most_taps(height_) * most_taps(width_) + 1,
                  16 * static_cast<double>(call.output().shape[0] * bins_)},
                 sampling.takes_largest, call.worker_count(), ScratchLayout(*this)),
        down_(ScratchLayout(*this).add<Tap>(most_taps(height_), call.worker_count())),
        across_(ScratchLayout(*this).add<Tap>(most_taps(width_), call.worker_count())) {}

  void run(const Call& call, std::byte* scratch) const override {
    const float* x = sampler_.prepare(floats(call.input(0)), call.workers(), scratch);
    const int64_t channels = call.output().shape[1];
    const auto run_regions = [&](int64_t first, int64_t last, int worker) {
      PointTaps taps = sampler_.taps(scratch, worker);
      Side down{down_.in(scratch, worker)};
      Side across{across_.in(scratch, worker)};
      for (int64_t region = first; region < last; ++region) {
        const int64_t image = checked_offset(call.input(2).data<int64_t>()[region], call.input(0).shape[0]);
        const float* box = floats(call.input(1)) + 4 * region;
        for (int64_t bin = 0; bin < bins_; ++bin) {
          const int64_t column = bin % sampling_.width;
          if (column == 0) place(sampling_.bin(box[1], box[3], bin / sampling_.width, sampling_.height, height_), down);
          place(sampling_.bin(box[0], box[2], column, sampling_.width, width_), across);
          add_bin(down, across, taps);
          if (bin + 1 < bins_ && taps.points() < kBand && taps.size() < kFewTaps) continue;
          float* to = floats(call.output()) + region * channels * bins_ + bin + 1 - taps.points();
          sampler_.sample(x, image, taps, to, bins_, scratch, worker);
          taps.clear();
        }
      }
    };
    call.workers().for_ranges(call.output().shape[0], static_cast<double>(bins_ * (50 + channels)), run_regions);
  }

 private:
  static constexpr int64_t kFewTaps = 4096;

  // The pixels that a bin reads along one axis.
  struct Side {
    Tap* taps;
    int64_t count = 0;
    bool has_zeros = false;
  };

  int64_t most_taps(int64_t size) const {
    return 2 * (sampling_.sampling_ratio > 0 ? std::min(size, 2 * sampling_.sampling_ratio) : size);
  }

  // A pixel comes once with the sum of its weights; or, for the largest term, with the least and the greatest of them.
  void place(const Bin& bin, Side& side) const {
    const int64_t entries = sampling_.takes_largest ? 2 : 1;
    const auto add = [&](int64_t pixel, double weight) {
      // The samples run one way, so a pixel that was seen is among the last few.
      for (int64_t at = std::max<int64_t>(side.count - 3 * entries, 0); at < side.count; at += entries) {
        Tap* tap = side.taps + at;
        if (tap->offset != pixel) continue;
        if (entries == 1) return void(tap->weight += weight / bin.count);
        tap[0].weight = std::min(tap[0].weight, weight);
        tap[1].weight = std::max(tap[1].weight, weight);
        return;
      }
      for (int64_t i = 0; i < entries; ++i)
        side.taps[side.count++] = {pixel, entries == 1 ? weight / bin.count : weight};
    };
    side = {side.taps};
    double inside = 0;
    bin.for_each_sample([&](const Bin::Sample& sample) {
      ++inside;
      add(sample.pixels[0], sample.weights[0]);
      if (sample.weights[1] != 0 || entries == 2) add(sample.pixels[1], sample.weights[1]);
    });
    side.has_zeros = inside < bin.count;
  }

  void add_bin(const Side& down, const Side& across, PointTaps& taps) const {
    // A least weight meets only the least, and a greatest the greatest.
    const int64_t step = sampling_.takes_largest ? 2 : 1;
    for (int64_t y = 0; y < down.count; ++y) {
      for (int64_t x = y % step; x < across.count; x += step) {
        taps.add(down.taps[y].offset * width_ + across.taps[x].offset,
                 static_cast<float>(down.taps[y].weight * across.taps[x].weight));
      }
    }
    if (sampling_.takes_largest && down.count * across.count > 0 && (down.has_zeros || across.has_zeros)) {
      taps.add(down.taps[0].offset * width_ + across.taps[0].offset, 0);
    }
    taps.end_point();
  }

  const RegionSampling& sampling_;
  int64_t height_;
  int64_t width_;
  int64_t bins_;
  Sampler sampler_;
  ScratchPart<Tap> down_;
  ScratchPart<Tap> across_;
};

template <class Settings, class SamplingPlan>
class Sampling final : public TunedOperator {
 public:
  Sampling(const Node& node, Settings settings, kernels::Isa isa)
      : TunedOperator(node), settings_(std::move(settings)), isa_(isa) {}

  std::unique_ptr<Plan> plan(const CallShapes& call) const override {
    // A float tells apart only so many pixels along an axis.
    constexpr int64_t kLongestAxis = int64_t{1} << 24;
    const TensorInfo& x = call.input(0);
    if (x.dtype != DType::Float32 || call.input(1).dtype != DType::Float32 || x.size() == 0 || x.rank() > 5 ||
        x.extent(2, x.rank()) > INT32_MAX || std::ranges::max(x.shape) > kLongestAxis) {
      return nullptr;
    }
    return std::make_unique<SamplingPlan>(isa_, call, settings_);
  }

 private:
  Settings settings_;
  kernels::Isa isa_;
};

}  // namespace

Tuned tune_sampling(const Node& node, const Lowering& lowering) {
  const kernels::Isa isa = lowering.machine.isa;
  if (node.is("GridSample"))
    return std::make_shared<Sampling<GridSampling, GridPlan>>(node, GridSampling(node.attributes), isa);
  if (node.is("DeformConv")) return std::make_shared<Sampling<Deforming, DeformPlan>>(node, Deforming(node), isa);
  if (node.is("RoiAlign"))
    return std::make_shared<Sampling<RegionSampling, RegionPlan>>(node, RegionSampling(node), isa);
  return nullptr;
}

}  // namespace ferrule::cpu
