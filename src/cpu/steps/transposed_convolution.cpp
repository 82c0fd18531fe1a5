// ConvTranspose in NHWC: one product gives what each input pixel sends through each tap, and each row of
// the output then sums its shares.
#include "cpu/steps/geometry.h"
#include "cpu/steps/product.h"
#include "kernels/rows.h"
#include "ops/nn/transposed_window.h"

namespace ferrule::cpu {
namespace {

void clamp_and_activate(const Machine& machine, const kernels::Epilogue& epilogue, const kernels::Target& block) {
  if (epilogue.clamps()) {
    machine.elementwise.unary(kernels::Unary::Clamp)({block.data, block.row_stride}, block,
                                                     {epilogue.low, epilogue.high});
  }
  epilogue.activate(block);
}

// The geometry is that of the convolution which this is the transpose of, so its input is this one's output.
class TransposedLoops final : public ProductLoops {
 public:
  // `weights` is the first group's; the others follow it. Its columns are taps, each with the group's filters. A
  // depthwise layer counts as one group, whose weights are such a row, not packed.
  TransposedLoops(const Machine& machine, const Geometry& geometry, const kernels::PackedMatrix& weights,
                  int64_t groups, bool is_depthwise, int workers, ScratchLayout scratch)
      : machine_(machine),
        geometry_(geometry),
        weights_(weights),
        groups_(groups),
        is_depthwise_(is_depthwise),
        filters_(weights.columns / geometry.height.kernel / geometry.width.kernel),
        pixels_(geometry.height.output * geometry.width.output),
        tiling_(std::max<int64_t>(pixels_, 1), weights, workers),
        shares_(scratch.add(checked_multiply(pixels_, weights.columns))),
        zeros_(scratch.add(filters_)),
        product_scratch_(scratch.add(weights.scratch_size(tiling_.most_rows()), workers)) {}

  void run(const float* input, float* output, const kernels::Epilogue& epilogue, Workers& workers,
           std::byte* scratch) const override {
    const int64_t channels = is_depthwise_ ? filters_ : weights_.depth * groups_;
    const int64_t row_size = geometry_.width.input * filters_ * groups_;
    float* shares = shares_.in(scratch);
    std::fill_n(zeros_.in(scratch), filters_, 0.0F);
    for (int64_t image = 0; image < geometry_.images; ++image) {
      for (int64_t group = 0; group < groups_; ++group) {
        const kernels::PackedMatrix weights = weights_.nth(group);
        const kernels::Rows rows{pixels_, input + image * pixels_ * channels + group * weights.depth, channels};
        if (is_depthwise_) {
          multiply_channels(rows.data, shares, workers);
        } else if (pixels_ > 0) {
          tiling_.run(workers, [&](const Tiling::Task& task, int worker) {
            kernels::Product part = part_of({rows, weights, shares, weights.columns}, task);
            part.scratch = product_scratch_.in(scratch, worker);
            machine_.gemm.multiply(part);
          });
        }
        workers.for_ranges(
            geometry_.height.input, static_cast<double>(row_size), [&](int64_t first, int64_t last, int /*worker*/) {
              for (int64_t y = first; y < last; ++y) {
                const int64_t offset = (image * geometry_.height.input + y) * row_size + group * filters_;
                sum_row(shares, y, output + offset, epilogue.at(offset, group * filters_), zeros_.in(scratch));
              }
            });
      }
    }
  }

 private:
  void multiply_channels(const float* input, float* shares, Workers& workers) const {
    const int64_t columns = weights_.columns;
    workers.for_ranges(pixels_, static_cast<double>(columns) / 4, [&](int64_t first, int64_t last, int /*worker*/) {
      for (int64_t pixel = first; pixel < last; ++pixel) {
        machine_.elementwise.binary(kernels::Binary::Mul)(
            {input + pixel * filters_}, {static_cast<const float*>(weights_.data), filters_},
            {shares + pixel * columns, filters_, columns / filters_, filters_});
      }
    });
  }

  void sum_row(const float* shares, int64_t y, float* output, const kernels::Epilogue& epilogue,
               const float* zeros) const {
    const WindowAxis& height = geometry_.height;
    const WindowAxis& width = geometry_.width;
    const kernels::BinaryKernel add = machine_.elementwise.binary(kernels::Binary::Add);
    const int64_t pixel = filters_ * groups_;
    const kernels::Target row{output, pixel, width.input, filters_};
    add({epilogue.bias != nullptr ? epilogue.bias : zeros},
        epilogue.residual != nullptr ? kernels::Source{epilogue.residual, pixel} : kernels::Source{zeros}, row);
    for (int64_t tap_y = 0; tap_y < height.kernel; ++tap_y) {
      const int64_t reach = y - height.position(0, tap_y);
      if (reach < 0 || reach % height.stride != 0 || reach / height.stride >= height.output) continue;
      for (int64_t tap_x = 0; tap_x < width.kernel; ++tap_x) {
        const int64_t start = width.position(0, tap_x);
        const int64_t first = std::max<int64_t>(0, ceil_divide(-start, width.stride));
        const int64_t last = std::min(width.output, ceil_divide(width.input - start, width.stride));
        if (first >= last) continue;
        const kernels::Target targets{output + width.position(first, tap_x) * pixel,
                                      last - first > 1 ? width.stride * pixel : 0, last - first, filters_};
        const float* source = shares + (reach / height.stride * width.output + first) * weights_.columns;
        add({targets.data, targets.row_stride}, {source + (tap_y * width.kernel + tap_x) * filters_, weights_.columns},
            targets);
      }
    }
    clamp_and_activate(machine_, epilogue, row);
  }

  const Machine& machine_;
  Geometry geometry_;
  kernels::PackedMatrix weights_;
  int64_t groups_;
  bool is_depthwise_;
  int64_t filters_;  // of a group
  int64_t pixels_;   // of an input image
  Tiling tiling_;
  ScratchPart<> shares_;
  ScratchPart<> zeros_;
  ScratchPart<> product_scratch_;
};

// Where the windows tile the output, as an upsampling layer's do, each output pixel has one share. So a stretch
// of an input row goes straight to its place, while its shares are in the cache.
class TiledLoops final : public ProductLoops {
 public:
  static bool suits(const Geometry& geometry, const kernels::PackedMatrix& weights, int64_t groups) {
    const auto is_tiled = [](const WindowAxis& axis) {
      return axis.kernel == axis.stride && (axis.dilation == 1 || axis.kernel == 1) && axis.pad_begin == 0 &&
             axis.input == axis.output * axis.stride;
    };
    return groups == 1 && is_tiled(geometry.height) && is_tiled(geometry.width) && geometry.width.output >= 12 &&
           weights.size() <= 64 << 10;
  }

  TiledLoops(const Machine& machine, const Geometry& geometry, const kernels::PackedMatrix& weights, int workers,
             ScratchLayout scratch)
      : machine_(machine),
        geometry_(geometry),
        weights_(weights),
        biases_(scratch.add(weights.columns)),
        shares_(scratch.add(kStretch * weights.columns, workers)),
        product_scratch_(scratch.add(weights.scratch_size(kStretch), workers)) {}

  void run(const float* input, float* output, const kernels::Epilogue& epilogue, Workers& workers,
           std::byte* scratch) const override {
    const int64_t pixels = geometry_.width.output;
    const int64_t height = geometry_.height.kernel;
    const int64_t width = weights_.columns / height;
    const int64_t filters = width / geometry_.width.kernel;
    float* biases = epilogue.bias != nullptr ? biases_.in(scratch) : nullptr;
    if (biases != nullptr) machine_.rows.copy(epilogue.bias, 0, weights_.columns / filters, filters, biases, filters);
    const auto run_rows = [&](int64_t first, int64_t last, int worker) {
      float* shares = shares_.in(scratch, worker);
      for (int64_t pixel = first * pixels, count = 0; pixel < last * pixels; pixel += count) {
        count = std::min(kStretch, pixels - pixel % pixels);
        machine_.gemm.multiply({.a = {count, input + pixel * weights_.depth, weights_.depth},
                                .b = weights_,
                                .c = shares,
                                .c_stride = weights_.columns,
                                .epilogue = {.bias = biases},
                                .scratch = product_scratch_.in(scratch, worker)});
        for (int64_t tap_y = 0; tap_y < height; ++tap_y) {
          const int64_t offset = ((pixel / pixels * height + tap_y) * pixels + pixel % pixels) * width;
          finish(shares + tap_y * width, {output + offset, width, count, width}, epilogue.at(offset, 0));
        }
      }
    };
    workers.for_ranges(geometry_.images * geometry_.height.output, static_cast<double>(pixels * weights_.size()) / 8,
                       run_rows);
  }

 private:
  static constexpr int64_t kStretch = 96;

  void finish(const float* shares, const kernels::Target& target, const kernels::Epilogue& epilogue) const {
    if (epilogue.residual != nullptr) {
      machine_.elementwise.binary(kernels::Binary::Add)({shares, weights_.columns},
                                                        {epilogue.residual, target.row_stride}, target);
    } else {
      machine_.rows.copy(shares, weights_.columns, target.rows, target.columns, target.data, target.row_stride);
    }
    clamp_and_activate(machine_, epilogue, {target.data, 0, 1, target.rows * target.columns});
  }

  const Machine& machine_;
  Geometry geometry_;
  kernels::PackedMatrix weights_;
  ScratchPart<> biases_;
  ScratchPart<> shares_;
  ScratchPart<> product_scratch_;
};

class TransposedConvolution final : public ProductLayer {
 public:
  TransposedConvolution(const LayerSpec& spec, const Lowering& lowering)
      : ProductLayer("transposed conv", spec, lowering),
        window_(spec.attributes),
        shape_(shape_of(spec.weights)),
        groups_(spec.attributes.get<int64_t>("group")),
        is_depthwise_(groups_ > 1 && groups_ == shape_[0] && shape_[1] == 1) {
    const kernels::PackedMatrix layout =
        machine_.packed(shape_[0] / groups_, shape_.element_count() / (is_depthwise_ ? 1 : shape_[0]));
    weights_ = PackedWeights(
        lowering, spec.weights, format_text("transposed {}", groups_), layout, is_depthwise_ ? 1 : groups_,
        [&](const kernels::PackedMatrix& to) { pack(float_weights(spec.weights), to); },
        machine_.low_precision_for(layout));
    if (!is_depthwise_) name_kernel(weights_);
  }

 private:
  void pack(const Tensor& loaded, const kernels::PackedMatrix& to) const {
    const float* weights = loaded.data<float>();
    const int64_t taps = shape_.element_count() / shape_[0] / shape_[1];
    if (is_depthwise_)
      return machine_.rows.transpose(weights, taps, groups_, taps, static_cast<float*>(to.data), groups_);
    Tensor reordered = allocate_tensor(DType::Float32, {to.depth, to.columns});
    for (int64_t group = 0; group < groups_; ++group) {
      for (int64_t channel = 0; channel < to.depth; ++channel, weights += to.columns) {
        machine_.rows.transpose(weights, taps, shape_[1], taps, reordered.data<float>() + channel * to.columns,
                                shape_[1]);
      }
      machine_.gemm.pack(reordered.data<float>(), to.columns, 1, to.nth(group));
    }
  }

  std::vector<WindowAxis> axes(const Shape& input) const {
    return window_.resolve({input.begin() + 1, input.end() - 1}, spatial_sizes(shape_));
  }

  Shape product_shape(const Shape& input) const override {
    Ints sizes{input[0]};
    for (const WindowAxis& axis : axes(input)) sizes.push_back(axis.input);
    sizes.push_back(shape_[1] * groups_);
    return sizes;
  }

  std::unique_ptr<ProductLoops> loops(const Shape& input, const Shape& output, int workers,
                                      ScratchLayout scratch) const override {
    const Geometry geometry(output, axes(input));
    if (TiledLoops::suits(geometry, weights_, groups_)) {
      return std::make_unique<TiledLoops>(machine_, geometry, weights_, workers, scratch);
    }
    return std::make_unique<TransposedLoops>(machine_, geometry, weights_, is_depthwise_ ? 1 : groups_, is_depthwise_,
                                             workers, scratch);
  }

  TransposedWindow window_;
  Shape shape_;  // of the weights: channels, a group's filters, taps
  int64_t groups_;
  bool is_depthwise_;
  PackedWeights weights_;
};

}  // namespace

std::unique_ptr<ProductLayer> make_transposed_convolution(const LayerSpec& spec, const Lowering& lowering) {
  return std::make_unique<TransposedConvolution>(spec, lowering);
}

}  // namespace ferrule::cpu
