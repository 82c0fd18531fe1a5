// The operators of object detectors: RoiAlign, MaxRoiPool and NonMaxSuppression.
#include "ops/image/regions.h"

#include <bit>
#include <cmath>

#include "base/limits.h"
#include "ops/families.h"
#include "ops/nn/checks.h"

namespace ferrule {
namespace {

// A bin's samples inside the image.
struct BinSamples {
  std::vector<Bin::Sample> inside;
  double count = 0;  // with those outside

  void place(const Bin& bin) {
    inside.clear();
    count = bin.count;
    bin.for_each_sample([&](const Bin::Sample& sample) { inside.push_back(sample); });
  }

  bool has_outside() const { return static_cast<double>(inside.size()) < count; }
};

class RoiAlign final : public Operator {
 public:
  explicit RoiAlign(const Node& node) : sampling_(node) {}

  void infer_types(const Inference& node) const override {
    node.set_dtype(0, node.check_same_dtype(types::kFloats, {0, 1}));
    node.check_dtype(2, DType::Int64);
  }

  void infer_shapes(const Inference& node) const override {
    const Dim regions = node.dims(2, 1)[0];
    node.check_dims(1, {regions, 4});
    node.set_dims(0, {regions, node.dims(0, 4)[1], sampling_.height, sampling_.width});
  }

  void run(const Call& call) const override {
    const TensorView& x = call.input(0);
    const int64_t channels = x.shape[1];
    const int64_t bins = sampling_.height * sampling_.width;
    dispatch(FloatTypes{}, x.dtype, [&]<class T>(T) {
      call.workers().for_ranges(
          call.output().shape[0] * bins, 20 * static_cast<double>(channels),
          [&](int64_t first, int64_t last, int /*worker*/) {
            BinSamples down;
            BinSamples across;
            for (int64_t index = first; index < last; ++index) {
              const int64_t region = index / bins;
              const int64_t bin = index % bins;
              const T* box = call.input(1).data<T>() + 4 * region;
              down.place(sampling_.bin(box[1], box[3], bin / sampling_.width, sampling_.height, x.shape[2]));
              across.place(sampling_.bin(box[0], box[2], bin % sampling_.width, sampling_.width, x.shape[3]));
              const T* image =
                  x.data<T>() + checked_offset(call.input(2).data<int64_t>()[region], x.shape[0]) * x.extent(1, 4);
              T* out = call.output().data<T>() + region * channels * bins + bin;
              for (int64_t channel = 0; channel < channels; ++channel, image += x.extent(2, 4)) {
                out[channel * bins] = static_cast<T>(pool(image, x.shape[3], down, across));
              }
            }
          });
    });
  }

 private:
  // The largest is that of the weighted corners, not of the samples: ONNX's own tests demand it.
  template <class T>
  double pool(const T* image, int64_t width, const BinSamples& down, const BinSamples& across) const {
    if (down.inside.empty() || across.inside.empty()) return 0;
    double sum = 0;
    double largest = down.has_outside() || across.has_outside() ? 0 : -std::numeric_limits<double>::infinity();
    for (const auto& row : down.inside) {
      for (const auto& column : across.inside) {
        for (int corner = 0; corner < 4; ++corner) {
          const double weight = row.weights[corner / 2] * column.weights[corner % 2];
          const double term = weight * image[row.pixels[corner / 2] * width + column.pixels[corner % 2]];
          // An infinity next door must not become a NaN here.
          if (weight != 0) sum += term;
          largest = std::max(largest, term);
        }
      }
    }
    return sampling_.takes_largest ? largest : sum / (down.count * across.count);
  }

  RegionSampling sampling_;
};

class MaxRoiPool final : public FloatOperator {
 public:
  explicit MaxRoiPool(const Node& node)
      : bins_(node.attributes.get<Ints>("pooled_shape")), scale_(node.attributes.get<float>("spatial_scale")) {
    require(bins_.size() == 2 && bins_[0] > 0 && bins_[1] > 0, "pooled_shape must be two positive sizes, found {}",
            bins_);
  }

  void infer_shapes(const Inference& node) const override {
    const Dim regions = node.dims(1, 2)[0];
    node.check_dims(1, {regions, 5});
    node.set_dims(0, {regions, node.dims(0, 4)[1], bins_[0], bins_[1]});
  }

  void run(const Call& call) const override {
    const TensorView& x = call.input(0);
    const int64_t bins = bins_[0] * bins_[1];
    dispatch(FloatTypes{}, x.dtype, [&]<class T>(T) {
      for (int64_t index = 0; index < call.output().shape[0] * bins; ++index) {
        const T* box = call.input(1).data<T>() + index / bins * 5;
        const auto [top, bottom] = pixels_of(box[2], box[4], index % bins / bins_[1], bins_[0], x.shape[2]);
        const auto [left, right] = pixels_of(box[1], box[3], index % bins_[1], bins_[1], x.shape[3]);
        const T* image = x.data<T>() + checked_offset(saturate_to<int64_t>(box[0]), x.shape[0]) * x.extent(1, 4);
        T* out = call.output().data<T>() + index / bins * x.shape[1] * bins + index % bins;
        for (int64_t channel = 0; channel < x.shape[1]; ++channel, image += x.extent(2, 4)) {
          T largest = top < bottom && left < right ? -std::numeric_limits<T>::infinity() : 0;
          for (int64_t row = top; row < bottom; ++row) {
            for (int64_t column = left; column < right; ++column)
              largest = std::max(largest, image[row * x.shape[3] + column]);
          }
          out[channel * bins] = largest;
        }
      }
    });
  }

 private:
  // The range that a bin covers along one axis. A region includes both of its ends.
  template <class T>
  std::pair<int64_t, int64_t> pixels_of(T from, T to, int64_t bin, int64_t bins, int64_t size) const {
    const T start = std::round(from * scale_);
    const T length = std::max<T>(std::round(to * scale_) - start + 1, 1) / static_cast<T>(bins);
    const auto bounded = [&](T offset) { return std::clamp<int64_t>(saturate_to<int64_t>(start + offset), 0, size); };
    return {bounded(std::floor(static_cast<T>(bin) * length)), bounded(std::ceil(static_cast<T>(bin + 1) * length))};
  }

  Ints bins_;
  float scale_;
};

struct Box {
  float low[2];
  float high[2];

  Box(const float* numbers, bool is_centered) {
    for (int axis = 0; axis < 2; ++axis) {
      const float first = numbers[axis];
      const float second = numbers[axis + 2];
      low[axis] = is_centered ? first - second / 2 : std::min(first, second);
      high[axis] = is_centered ? first + second / 2 : std::max(first, second);
    }
  }

  float area() const { return (high[0] - low[0]) * (high[1] - low[1]); }

  bool overlaps(const Box& other, float threshold) const {
    float shared = 1;
    for (int axis = 0; axis < 2; ++axis) {
      shared *= std::max(0.0F, std::min(high[axis], other.high[axis]) - std::max(low[axis], other.low[axis]));
    }
    return shared > 0 && shared / (area() + other.area() - shared) > threshold;
  }
};

// The boxes that are kept, in blocks that vector code can compare with one box at once.
class KeptBoxes {
 public:
  int64_t size() const { return std::ssize(boxes_); }

  void clear() {
    boxes_.clear();
    blocks_.clear();
  }

  void add(const Box& box) {
    const size_t lane = boxes_.size() % kLanes;
    if (lane == 0) blocks_.emplace_back();
    for (int axis = 0; axis < 2; ++axis) {
      blocks_.back().low[axis][lane] = box.low[axis];
      blocks_.back().high[axis][lane] = box.high[axis];
    }
    boxes_.push_back(box);
  }

  bool overlaps(const Box& box, float threshold) const {
    for (size_t index = 0; index < blocks_.size(); ++index) {
      const Block& block = blocks_[index];
      // Boxes that lie apart along an axis are not looked at again.
      unsigned near = 0;
      for (size_t lane = 0; lane < kLanes; ++lane) {
        const int is_apart = int{box.high[0] <= block.low[0][lane]} | int{block.high[0][lane] <= box.low[0]} |
                             int{box.high[1] <= block.low[1][lane]} | int{block.high[1][lane] <= box.low[1]};
        near |= kBits[lane] & static_cast<unsigned>(is_apart - 1);
      }
      for (; near != 0; near &= near - 1) {
        const size_t other = index * kLanes + static_cast<size_t>(std::countr_zero(near));
        if (other < boxes_.size() && box.overlaps(boxes_[other], threshold)) return true;
      }
    }
    return false;
  }

 private:
  static constexpr size_t kLanes = 16;
  static constexpr unsigned kBits[kLanes] = {1,   2,   4,    8,    16,   32,   64,    128,
                                             256, 512, 1024, 2048, 4096, 8192, 16384, 32768};

  struct Block {
    float low[2][kLanes];
    float high[2][kLanes];
  };

  std::vector<Box> boxes_;
  std::vector<Block> blocks_;
};

class NonMaxSuppression final : public Operator {
 public:
  explicit NonMaxSuppression(const Node& node) : is_centered_(node.attributes.flag("center_point_box")) {}

  void infer_types(const Inference& node) const override {
    node.check_same_dtype(DType::Float32, {kBoxes, kScores, kOverlap, kLeastScore});
    node.check_dtype(kMostBoxes, DType::Int64);
    node.set_dtype(0, DType::Int64);
  }

  void infer_shapes(const Inference& node) const override {
    node.set_dims(0, {Dim(), 3});
    if (!node.has_ranks()) return;
    const Dims& scores = node.dims(kScores, 3);
    node.check_dims(kBoxes, {scores[0], scores[2], 4});
    for (const Input input : {kMostBoxes, kOverlap, kLeastScore}) {
      if (node.has_input(input) && !product(node.dims(input)).is(0)) node.check_scalar(input);
    }
  }

  void run(const Call& call) const override {
    const TensorView& scores = call.input(kScores);
    const int64_t most = setting<int64_t>(call, kMostBoxes).value_or(0);
    const float overlap = setting<float>(call, kOverlap).value_or(0);
    const std::optional<float> least = setting<float>(call, kLeastScore);
    require(overlap >= 0 && overlap <= 1, "iou_threshold must lie in [0, 1], found {}", overlap);
    const int64_t count = scores.shape[2];
    Ints selected;
    std::vector<std::pair<float, int64_t>> candidates;
    KeptBoxes kept;
    for (int64_t list = 0; count > 0 && most > 0 && list < scores.extent(0, 2); ++list) {
      // A heap, since few of the candidates are usually needed. Of equal scores, the first box comes first.
      candidates.clear();
      const float* row = scores.data<float>() + list * count;
      for (int64_t first = 0; first < count; first += kPiece) {
        if (least && first + kPiece <= count && !has_above(row + first, *least)) continue;
        for (int64_t box = first; box < std::min(first + kPiece, count); ++box) {
          if (!least || row[box] > *least) candidates.emplace_back(std::isnan(row[box]) ? -INFINITY : row[box], -box);
        }
      }
      std::ranges::make_heap(candidates);
      const int64_t item = list / scores.shape[1];
      for (kept.clear(); !candidates.empty() && kept.size() < most; candidates.pop_back()) {
        std::ranges::pop_heap(candidates);
        const int64_t index = -candidates.back().second;
        const Box box(call.input(kBoxes).data<float>() + (item * count + index) * 4, is_centered_);
        if (kept.overlaps(box, overlap)) continue;
        kept.add(box);
        selected.insert(selected.end(), {item, list % scores.shape[1], index});
      }
    }
    call.set_output(0, Tensor::from({std::ssize(selected) / 3, 3}, selected));
  }

 private:
  enum Input : size_t { kBoxes, kScores, kMostBoxes, kOverlap, kLeastScore };
  static constexpr int64_t kPiece = 16;

  // Most scores are under the threshold, and this skips them in vector code.
  static bool has_above(const float* scores, float least) {
    int found = 0;
    for (int64_t i = 0; i < kPiece; ++i) found |= scores[i] > least ? 1 : 0;
    return found != 0;
  }

  template <class T>
  static std::optional<T> setting(const Call& call, Input input) {
    if (!call.has_input(input) || call.input(input).size() == 0) return std::nullopt;
    return *call.input(input).data<T>();
  }

  bool is_centered_;
};

}  // namespace

void Bin::for_each_sample(FunctionRef<void(const Sample&)> visit) const {
  const auto limit = static_cast<double>(size);
  const double step = length / count;
  if (size == 0 || count == 0 || !std::isfinite(start + length)) return;
  const double skipped = step > 0 && start < -1 ? std::max(0.0, std::floor((-1 - start) / step) - 1) : 0;
  const double most = step > 0 ? std::min(count - skipped, (limit + 1) / step + 4) : count;
  for (int64_t index = 0; static_cast<double>(index) < most; ++index) {
    const double at = start + (skipped + static_cast<double>(index) + 0.5) * step;
    if (at < -1 || at > limit) continue;
    const double clamped = std::clamp(at, 0.0, limit - 1);
    const auto low = static_cast<int64_t>(clamped);
    const double fraction = clamped - static_cast<double>(low);
    visit({{low, std::min(low + 1, size - 1)}, {1 - fraction, fraction}});
  }
}

RegionSampling::RegionSampling(const Node& node)
    : takes_largest(node.attributes.choice<bool>("mode", {"avg", "max"})),
      shifts(node.opset >= 16 &&
             !node.attributes.choice<bool>("coordinate_transformation_mode", {"half_pixel", "output_half_pixel"})),
      height(count_attribute(node, "output_height")),
      width(count_attribute(node, "output_width")),
      sampling_ratio(node.attributes.get<int64_t>("sampling_ratio")),
      scale(node.attributes.get<float>("spatial_scale")) {
  if (sampling_ratio > limits::kRegionSamples) {
    fail(ErrorCode::LimitExceeded, "a sampling_ratio of {} is over the limit of {}", sampling_ratio,
         limits::kRegionSamples);
  }
}

OperatorFamily region_operators() {
  return {
      {.name = "MaxRoiPool",
       .inputs = {2},
       .traits = kWidenHalves,
       .make = make<MaxRoiPool>,
       .attributes = {"pooled_shape:ints! spatial_scale:float=1"}},
      {.name = "NonMaxSuppression",
       .since = 10,
       .inputs = {2, 5},
       .traits = kAnyRank,
       .make = make<NonMaxSuppression>,
       .attributes = {"center_point_box:flag=0"}},
      {.name = "RoiAlign",
       .since = 10,
       .inputs = {3},
       .traits = kWidenHalves,
       .make = make<RoiAlign>,
       .attributes = {"coordinate_transformation_mode:half_pixel|output_half_pixel@16+ mode:avg|max",
                      "output_height:int=1 output_width:int=1 sampling_ratio:int=0 spatial_scale:float=1"}},
  };
}

}  // namespace ferrule
