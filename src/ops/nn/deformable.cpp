#include "ops/families.h"
#include "ops/image/stencil.h"
#include "ops/linalg/matrix.h"
#include "ops/nn/convolution.h"
#include "ops/nn/patches.h"
#include "ops/nn/scratch.h"

namespace ferrule {
namespace {

enum Input : size_t { kX, kWeights, kOffsets, kBias, kMask };

class DeformConv final : public FloatOperator {
 public:
  explicit DeformConv(const Node& node) : convolution_(node), offset_groups_(count_attribute(node, "offset_group")) {}

  void infer_shapes(const Inference& node) const override {
    Dims dims = *convolution_.infer_shapes(node, kWeights, kBias);
    split_evenly(node.dims(kX)[1], offset_groups_, "the number of channels");
    dims[1] = product(node.dims(kWeights), 2) * offset_groups_;
    node.check_dims(kMask, dims);
    dims[1] = dims[1] * (std::ssize(dims) - 2);
    node.check_dims(kOffsets, dims);
  }

  void run(const Call& call) const override {
    fill_with_bias(call.find_input(kBias), call.output());
    if (call.input(kWeights).size() == 0) return;
    dispatch(FloatTypes{}, call.output().dtype, [&]<class T>(T) { convolve<T>(call); });
  }

 private:
  template <class T>
  void convolve(const Call& call) const {
    const TensorView& weights = call.input(kWeights);
    const std::vector<WindowAxis> axes = convolution_.axes(call.input(kX), weights);
    const int64_t groups = convolution_.groups();
    const int64_t filters = weights.shape[0] / groups;
    const int64_t depth = weights.extent(1, weights.rank());
    const int64_t windows = volume(axes, &WindowAxis::output);
    const int64_t tile = std::min(windows, windows_per_tile(groups * depth));
    const int64_t tiles = ceil_divide(windows, tile);
    const Scratch<T> patches(call.workers().count(), tile * groups * depth);
    const auto cost = static_cast<double>(weights.size() * tile);
    call.workers().for_ranges(call.output().shape[0] * tiles, cost, [&](int64_t first, int64_t last, int worker) {
      Stencil stencil;
      for (int64_t task = first; task < last; ++task) {
        const int64_t item = task / tiles;
        const int64_t start = task % tiles * tile;
        const int64_t count = std::min(tile, windows - start);
        for (int64_t i = 0; i < count; ++i)
          gather(call, axes, item, start + i, stencil, patches.row(worker) + i * groups * depth);
        for (int64_t group = 0; group < groups; ++group) {
          multiply_add<T>({filters, count, depth}, {weights.data<T>() + group * filters * depth, depth},
                          {patches.row(worker) + group * depth, 1, groups * depth},
                          {call.output().data<T>() + (item * groups + group) * filters * windows + start, windows});
        }
      }
    });
  }

  // Fills patch[channel * taps + tap] for one window.
  template <class T>
  void gather(const Call& call, std::span<const WindowAxis> axes, int64_t item, int64_t window, Stencil& stencil,
              T* patch) const {
    const int64_t channels = call.input(kX).shape[1] / offset_groups_;
    const int64_t taps = volume(axes, &WindowAxis::kernel);
    const int64_t windows = volume(axes, &WindowAxis::output);
    const int64_t pixels = volume(axes, &WindowAxis::input);
    const Coordinates out = coordinates_of(axes, &WindowAxis::output, window);
    for (int64_t group = 0; group < offset_groups_; ++group, patch += channels * taps) {
      const int64_t plane = item * offset_groups_ + group;
      const T* image = call.input(kX).data<T>() + plane * channels * pixels;
      for (int64_t tap = 0; tap < taps; ++tap) {
        const Coordinates in_kernel = coordinates_of(axes, &WindowAxis::kernel, tap);
        int64_t row = plane * taps + tap;
        stencil.reset(call.has_input(kMask) ? call.input(kMask).data<T>()[row * windows + window] : 1);
        row *= std::ssize(axes);
        for (size_t axis = 0; axis < axes.size(); ++axis, ++row) {
          const double shift = call.input(kOffsets).data<T>()[row * windows + window];
          stencil.extend(AxisTaps::linear(static_cast<double>(axes[axis].position(out[axis], in_kernel[axis])) + shift,
                                          axes[axis].input));
        }
        for (int64_t channel = 0; channel < channels; ++channel)
          patch[channel * taps + tap] = stencil.sample(image + channel * pixels);
      }
    }
  }

  Convolution convolution_;
  int64_t offset_groups_;
};

}  // namespace

OperatorFamily deformable_operators() {
  return {
      {.name = "DeformConv",
       .since = 19,
       .inputs = {3, 5},
       .traits = kWidenHalves,
       .make = make<DeformConv>,
       .attributes = {"dilations:ints group:int=1 kernel_shape:ints offset_group:int=1 pads:ints strides:ints"}},
  };
}

}  // namespace ferrule
