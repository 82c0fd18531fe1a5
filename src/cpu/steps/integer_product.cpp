// MatMul and Conv on bytes. A MatMul is a convolution with a window of one pixel over an image of one row.
#include <cstring>
#include <numeric>

#include "cpu/steps/geometry.h"
#include "cpu/steps/quantized.h"
#include "cpu/steps/steps.h"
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
                std::clamp<int64_t>((256 << 10) / weights.depth, 24, 210)),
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

class IntegerProduct final : public ProductOperator {
 public:
  IntegerProduct(Node& node, const Fusion& fusion, Lowering& lowering)
      : ProductOperator(node, node.op_type == "Conv" ? "int8 conv" : "int8 matmul", fusion, lowering) {
    const ByteWeights weights = byte_weights_of(node).value();
    if (node.op_type == "Conv") {
      window_.emplace(node.attributes);
      kernel_ = spatial_sizes(weights.bytes.shape());
    }
    if (const Floats fixed = node.attributes.reals(kInputQuantization); !fixed.empty()) {
      scale_ = {fixed[0], static_cast<int>(fixed[1])};
    }
    pack(weights, fusion.scale, lowering.weights);
    absorb(node, 1);
    absorb(node, 2);
  }

 private:
  template <class T>
  T* zeros(WeightStore& store, int64_t count) {
    const std::shared_ptr<T> memory = store.allocate<T>(count);
    memory_.push_back(memory);
    std::fill_n(memory.get(), count, T{});
    return memory.get();
  }

  // Unsigned weights become signed ones, with their zero points moved along.
  void pack(const ByteWeights& weights, float scale, WeightStore& store) {
    const int64_t columns = std::ssize(weights.scales);
    const int64_t depth = static_cast<int64_t>(weights.bytes.size()) / columns;
    const int64_t taps = std::accumulate(kernel_.begin(), kernel_.end(), int64_t{1}, std::multiplies());
    const int64_t channels = depth / taps;
    const int64_t group = kernels::kByteGroup;
    const int64_t width = machine_.gemm.panel_width;
    const int64_t padded = round_up(columns, width);
    const int shift = weights.bytes.dtype() == DType::UInt8 ? 128 : 0;
    const bool is_centred = std::ranges::all_of(weights.zero_points, [&](int64_t point) { return point == shift; });

    auto* scales = zeros<float>(store, padded);
    auto* sums = zeros<std::int32_t>(store, padded);
    auto* zero_points = is_centred ? nullptr : zeros<std::int32_t>(store, padded);
    auto* data = zeros<std::int8_t>(store, round_up(depth, group) * padded);
    weights_ = {data, round_up(depth, group), columns, scales, sums, zero_points};
    const auto* bytes = static_cast<const std::uint8_t*>(weights.bytes.raw_data());
    const int64_t column_stride = weights.has_columns_first ? depth : 1;
    const int64_t depth_stride = weights.has_columns_first ? 1 : columns;
    for (int64_t first = 0; first < columns; first += width) {
      const int64_t last = std::min(first + width, columns);
      // ONNX has a filter's taps innermost, and the product wants its channels there.
      for (int64_t k = 0; k < depth; ++k) {
        const std::uint8_t* from = bytes + (k % channels * taps + k / channels) * depth_stride;
        std::int8_t* to = data + first * weights_.depth + k / group * group * width + k % group;
        for (int64_t column = first; column < last; ++column, to += group) {
          *to = static_cast<std::int8_t>(from[column * column_stride] ^ shift);
          sums[column] += *to;
        }
      }
    }
    for (int64_t column = 0; column < columns; ++column) {
      scales[column] = weights.scales[column] * scale;
      if (is_centred) continue;
      zero_points[column] = static_cast<std::int32_t>(weights.zero_points[column] - shift);
      sums[column] -= static_cast<std::int32_t>(depth) * zero_points[column];
    }
  }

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
  std::vector<std::shared_ptr<void>> memory_;
};

}  // namespace

Tuned make_integer_product(Node& node, const Fusion& fusion, Lowering& lowering) {
  return std::make_shared<IntegerProduct>(node, fusion, lowering);
}

}  // namespace ferrule::cpu
