#include "ops/nn/convolution.h"

#include <cstring>

#include "ops/families.h"
#include "ops/linalg/matrix.h"
#include "ops/nn/patches.h"
#include "ops/nn/scratch.h"
#include "ops/shared_attributes.h"

namespace ferrule {
namespace {

// Gathers a tile of windows into the columns of a matrix, and multiplies each group's filters by it.
template <class T>
void convolve(std::span<const WindowAxis> axes, int64_t groups, const TensorView& x, const TensorView& weights,
              const TensorView& y, Workers& workers) {
  const int64_t channels = weights.shape[1];
  const int64_t filters = weights.shape[0] / groups;
  const int64_t taps = volume(axes, &WindowAxis::kernel);
  const int64_t pixels = volume(axes, &WindowAxis::input);
  const int64_t windows = volume(axes, &WindowAxis::output);
  const int64_t depth = channels * taps;
  const int64_t tile = std::min(windows, windows_per_tile(depth));
  const int64_t tiles = ceil_divide(windows, tile);
  const Scratch<int64_t> all_offsets(workers.count(), taps * tile);
  const Scratch<T> all_patches(workers.count(), depth * tile);
  const auto cost = static_cast<double>(weights.size() * tile);
  workers.for_ranges(x.shape[0] * tiles, cost, [&](int64_t first, int64_t last, int worker) {
    int64_t* offsets = all_offsets.row(worker);
    for (int64_t task = first; task < last; ++task) {
      const int64_t start = task % tiles * tile;
      const int64_t count = std::min(tile, windows - start);
      locate_taps(axes, start, count, offsets);
      const T* source = static_cast<const T*>(x.memory) + task / tiles * groups * channels * pixels;
      T* target = static_cast<T*>(y.memory) + task / tiles * groups * filters * windows + start;
      for (int64_t group = 0; group < groups; ++group) {
        T* patch = all_patches.row(worker);
        for (int64_t channel = 0; channel < channels; ++channel, source += pixels) {
          for (int64_t i = 0; i < taps * count; ++i) *patch++ = offsets[i] < 0 ? T{} : source[offsets[i]];
        }
        multiply_add<T>({filters, count, depth},
                        {static_cast<const T*>(weights.memory) + group * filters * depth, depth},
                        {all_patches.row(worker), count}, {target + group * filters * windows, windows});
      }
    }
  });
}

class Conv final : public FloatOperator {
 public:
  explicit Conv(const Node& node) : convolution_(node) {}

  void infer_shapes(const Inference& node) const override { convolution_.infer_shapes(node, 1, 2); }
  void run(const Call& call) const override {
    convolution_.run(call.input(0), call.input(1), call.find_input(2), call.output(), call.workers());
  }

 private:
  Convolution convolution_;
};

}  // namespace

OperatorFamily convolution_operators() {
  return {
      {.name = "Conv",
       .inputs = {2, 3},
       .traits = kWidenHalves | kAnyRank,
       .make = make<Conv>,
       .attributes = {kConvolutionAttributes}},
  };
}

std::optional<Dims> Convolution::infer_shapes(const Inference& node, size_t weights, size_t bias) const {
  const size_t rank = window_.tensor_rank({&node.input(weights), &node.input(0)});
  if (rank == 0) return std::nullopt;
  const Dims x = node.dims_or_unknown(0, rank);
  const Dims w = node.dims_or_unknown(weights, rank);
  Dims y = window_.output_dims(spatial_dims(x), spatial_dims(w));
  require(maybe_equal(x[1], w[1] * groups_),
          "weights of the shape {} in {} groups expect {} channels, found the shape {}", w, groups_, w[1] * groups_, x);
  split_evenly(w[0], groups_, "the number of filters");
  if (node.has_input(bias) && node.input(bias).dims) node.check_dims(bias, {w[0]});
  y.insert(y.begin(), {x[0], w[0]});
  node.set_dims(0, y);
  return y;
}

void Convolution::run(const TensorView& x, const TensorView& weights, const TensorView* bias, const TensorView& y,
                      Workers& workers) const {
  require(x.dtype == y.dtype && weights.dtype == y.dtype, "cannot convolve {} with {} into {}", x, weights, y);
  fill_with_bias(bias, y);
  if (y.size() == 0 || weights.size() == 0) return;
  dispatch(TypeList<float, double, std::uint32_t>{}, y.dtype == DType::Int32 ? DType::UInt32 : y.dtype,
           [&]<class T>(T) { convolve<T>(axes(x, weights), groups_, x, weights, y, workers); });
}

void fill_with_bias(const TensorView* bias, const TensorView& y) {
  if (y.size() == 0) return;
  if (bias == nullptr) {
    std::memset(y.memory, 0, y.byte_size());
    return;
  }
  const int64_t pixels = y.extent(2, y.rank());
  dispatch(TypeList<float, double, std::int32_t>{}, y.dtype, [&]<class T>(T) {
    T* out = y.data<T>();
    for (int64_t image = 0; image < y.shape[0]; ++image) {
      for (const T value : bias->span<T>()) out = std::fill_n(out, pixels, value);
    }
  });
}

}  // namespace ferrule
