// MatMul and Conv on bytes. A MatMul is a convolution with a window of one pixel over an image of one row.
#include <cstring>

#include "base/convert.h"
#include "cpu/steps/geometry.h"
#include "cpu/steps/product.h"
#include "kernels/integer.h"
#include "kernels/reductions.h"
#include "ops/quantize/arithmetic.h"

namespace ferrule::cpu {
namespace {

// Quantises the whole input, and then, for a block of output pixels at a time, gathers their windows into rows.
class IntegerLoops final : public ProductLoops {
 public:
  IntegerLoops(const Machine& machine, const Geometry& geometry, int64_t input_size, const kernels::ByteMatrix& weights,
               std::optional<kernels::ByteScale> scale, int workers, ScratchLayout scratch)
      : machine_(machine),
        geometry_(geometry),
        input_size_(input_size),
        window_size_(geometry.channels * geometry.depth.kernel * geometry.height.kernel * geometry.width.kernel),
        weights_(weights),
        scale_(scale),
        // The depth is not cut into blocks, so it decides how many rows fit the second-level cache.
        tiling_(geometry.output_pixels(), machine.packed(weights.depth, weights.columns), workers, 1,
                std::clamp<int64_t>(block_cache_bytes() / 2 / weights.depth, 24, 210)),
        image_(scratch.add<std::uint8_t>(input_size + kernels::kByteRowSlack)),
        windows_(scratch.add<std::uint8_t>(
            geometry.is_pointwise() ? 0 : tiling_.most_rows() * window_size_ + kernels::kByteRowSlack, workers)),
        workspace_(scratch.add<std::byte>(machine.integer.scratch_bytes(tiling_.most_rows(), weights.depth), workers)),
        row_sums_(scratch.add<std::int32_t>(tiling_.most_rows(), workers)) {}

  void run(const float* input, float* output, const kernels::Epilogue& epilogue, Workers& workers,
           std::byte* scratch) const override {
    const kernels::IntegerKernels& kernels = machine_.integer;
    const kernels::ByteScale scale = scale_ ? *scale_ : dynamic_scale(input);
    std::uint8_t* image = image_.in(scratch);
    workers.for_ranges(input_size_, 0.5, [&](int64_t first, int64_t last, int /*worker*/) {
      kernels.quantize(input + first, last - first, scale, image + first);
    });
    const bool is_pointwise = geometry_.is_pointwise();
    tiling_.run(workers, [&](const Tiling::Task& task, int worker) {
      std::uint8_t* rows = is_pointwise ? image + task.first_row * window_size_ : windows_.in(scratch, worker);
      std::int32_t* row_sums = row_sums_.in(scratch, worker);
      for (int64_t row = 0; row < task.rows; ++row) {
        std::uint8_t* window = rows + row * window_size_;
        if (!is_pointwise) gather(image, task.first_row + row, scale.zero_point, window);
        if (weights_.zero_points != nullptr) row_sums[row] = kernels.sum(window, window_size_);
      }
      // Where the depth is padded, a row runs into the next, and meets weights of zero there.
      const int64_t offset = task.first_row * weights_.columns;
      kernels.multiply({rows, window_size_, task.rows, row_sums, scale, weights_, output + offset,
                        epilogue.at(offset, 0), task.first_column, task.last_column, workspace_.in(scratch, worker)});
    });
  }

 private:
  kernels::ByteScale dynamic_scale(const float* input) const {
    const kernels::Range range = machine_.reductions.range(input, input_size_);
    const DynamicRange chosen = dynamic_range(range.low, range.high);
    return {chosen.scale, chosen.zero_point};
  }

  void gather(const std::uint8_t* image, int64_t pixel, int padding, std::uint8_t* to) const {
    const auto& [images, channels, depth, height, width] = geometry_;
    const Geometry::Place place = geometry_.place_of(pixel);
    const int64_t first = width.first_tap(place.x);
    const int64_t last = width.last_tap(place.x);
    const int64_t together = width.dilation == 1 ? std::max<int64_t>(last - first, 1) : 1;
    for (int64_t tap_z = 0; tap_z < depth.kernel; ++tap_z) {
      for (int64_t tap_y = 0; tap_y < height.kernel; ++tap_y, to += width.kernel * channels) {
        const int64_t line = geometry_.line_under(place, tap_z, tap_y);
        if (line < 0 || last - first < width.kernel)
          std::memset(to, padding, static_cast<size_t>(width.kernel * channels));
        for (int64_t tap = first; line >= 0 && tap < last; tap += together) {
          std::copy_n(image + (line + width.position(place.x, tap)) * channels, together * channels,
                      to + tap * channels);
        }
      }
    }
  }

  const Machine& machine_;
  Geometry geometry_;
  int64_t input_size_;
  int64_t window_size_;
  kernels::ByteMatrix weights_;
  std::optional<kernels::ByteScale> scale_;
  Tiling tiling_;
  ScratchPart<std::uint8_t> image_;
  ScratchPart<std::uint8_t> windows_;
  ScratchPart<std::byte> workspace_;
  ScratchPart<std::int32_t> row_sums_;
};

// Constant bytes with a scale and a zero point for each column or filter. Unsigned ones are packed as signed ones,
// with their zero points moved along.
class ByteWeights {
 public:
  explicit ByteWeights(const LayerSpec& spec)
      : shape_(shape_of(spec.weights)),
        has_columns_first_(shape_.rank() > 2 || spec.attributes.flag("transposed_weights")),
        columns_(shape_[has_columns_first_ ? 0 : 1]),
        depth_(shape_.element_count() / columns_),
        shift_(spec.weights->fact.dtype == DType::UInt8 ? 128 : 0),
        zero_points_(spec.zero_points ? to_integers(spec.zero_points->weight().load()) : Ints{0}) {
    zero_points_.resize(static_cast<size_t>(columns_), zero_points_.front());
  }

  bool has_columns_first() const { return has_columns_first_; }

  // The scales, the sums and the zero points come first, and then the panels.
  int64_t packed_bytes(int64_t width) const { return round_up(columns_, width) * (12 + padded_depth()); }

  kernels::ByteMatrix matrix_in(const std::byte* packed, int64_t width) const {
    const int64_t padded = round_up(columns_, width);
    const bool is_centred = std::ranges::all_of(zero_points_, [&](int64_t point) { return point == shift_; });
    const auto* sums = reinterpret_cast<const std::int32_t*>(packed) + padded;
    return {reinterpret_cast<const std::int8_t*>(sums + 2 * padded),
            padded_depth(),
            columns_,
            reinterpret_cast<const float*>(packed),
            sums,
            is_centred ? nullptr : sums + padded};
  }

  // `packed` is zeroed.
  void pack(const LayerSpec& spec, float factor, const Lowering& lowering, std::byte* packed) const {
    const int64_t width = lowering.machine.gemm.panel_width;
    const int64_t padded = round_up(columns_, width);
    auto* sums = reinterpret_cast<std::int32_t*>(packed) + padded;
    auto* panels = reinterpret_cast<std::int8_t*>(sums + 2 * padded);
    const TensorView bytes = lowering.reader.whole(spec.weights->weight());
    lowering.workers.for_ranges(padded / width, static_cast<double>(depth_ * width),
                                [&](int64_t first, int64_t last, int) {
                                  for (int64_t column = first * width; column < last * width; column += width) {
                                    pack_panel(static_cast<const std::uint8_t*>(bytes.memory), column, width,
                                               panels + column * padded_depth(), sums);
                                  }
                                });
    const Tensor scales = float_weights(spec.scales);
    for (int64_t column = 0; column < columns_; ++column) {
      reinterpret_cast<float*>(packed)[column] = scales.data<float>()[scales.size() > 1 ? column : 0] * factor;
      const auto zero_point = static_cast<std::int32_t>(zero_points_[column] - shift_);
      sums[padded + column] = zero_point;
      sums[column] -= static_cast<std::int32_t>(depth_) * zero_point;
    }
  }

 private:
  int64_t padded_depth() const { return round_up(depth_, kernels::kByteGroup); }

  void pack_panel(const std::uint8_t* bytes, int64_t first, int64_t width, std::int8_t* panel,
                  std::int32_t* sums) const {
    constexpr int64_t kGroup = kernels::kByteGroup;
    const int64_t channels = shape_.rank() > 2 ? shape_[1] : depth_;
    const int64_t taps = depth_ / channels;
    const int64_t column_stride = has_columns_first_ ? depth_ : 1;
    const int64_t depth_stride = has_columns_first_ ? 1 : columns_;
    const int64_t last = std::min(first + width, columns_);
    const int shift = shift_;
    // ONNX has a filter's taps innermost, and the product wants its channels there.
    for (int64_t k = 0; k < depth_; ++k) {
      const std::uint8_t* from = bytes + (k % channels * taps + k / channels) * depth_stride;
      std::int8_t* to = panel + k / kGroup * kGroup * width + k % kGroup;
      for (int64_t column = first; column < last; ++column, to += kGroup) {
        *to = static_cast<std::int8_t>(from[column * column_stride] ^ shift);
        sums[column] += *to;
      }
    }
  }

  Shape shape_;
  bool has_columns_first_;
  int64_t columns_;
  int64_t depth_;
  int shift_;
  Ints zero_points_;
};

class IntegerProduct final : public ProductLayer {
 public:
  IntegerProduct(const LayerSpec& spec, const Lowering& lowering)
      : ProductLayer(is_convolution(spec) ? "int8 conv" : "int8 matmul", spec, lowering) {
    const Attributes& attributes = spec.attributes;
    if (is_convolution(spec)) {
      window_.emplace(attributes);
      kernel_ = spatial_sizes(shape_of(spec.weights));
    }
    if (attributes.get<std::string>("input_quantization") == "static") {
      scale_ = {attributes.get<float>("input_scale"), static_cast<int>(attributes.get<int64_t>("input_zero_point"))};
    }
    const ByteWeights source(spec);
    const float factor = is_convolution(spec) ? 1 : attributes.get<float>("scale");
    const int64_t width = machine_.gemm.panel_width;
    memory_ = find_or_pack<std::byte>(lowering, {spec.weights, spec.scales, spec.zero_points},
                                      format_text("int8 {} {}", source.has_columns_first(), factor),
                                      source.packed_bytes(width),
                                      [&](std::byte* packed) { source.pack(spec, factor, lowering, packed); });
    weights_ = source.matrix_in(memory_.get(), width);
  }

 private:
  static bool is_convolution(const LayerSpec& spec) { return rank_of(spec.weights) > 2U; }

  Geometry geometry(const Shape& input) const {
    if (window_) return {*window_, input, kernel_};
    const int64_t depth = input[input.rank() - 1];
    const int64_t rows = input.element_count() / depth;
    return {Shape{1, rows, depth}, std::array{WindowAxis{.input = rows, .output = rows}}};
  }

  Shape product_shape(const Shape& input) const override {
    return window_ ? geometry(input).output_shape(input.rank(), weights_.columns)
                   : with_columns(input, weights_.columns);
  }

  std::unique_ptr<ProductLoops> loops(const Shape& input, const Shape& /*output*/, int workers,
                                      ScratchLayout scratch) const override {
    return std::make_unique<IntegerLoops>(machine_, geometry(input), input.element_count(), weights_, scale_, workers,
                                          scratch);
  }

  std::optional<Window> window_;  // a Conv's
  Ints kernel_;
  std::optional<kernels::ByteScale> scale_;  // where it is fixed
  kernels::ByteMatrix weights_;
  std::shared_ptr<const std::byte> memory_;
};

}  // namespace

std::unique_ptr<ProductLayer> make_integer_product(const LayerSpec& spec, const Lowering& lowering) {
  return std::make_unique<IntegerProduct>(spec, lowering);
}

}  // namespace ferrule::cpu
