#include "cpu/steps/convolution.h"

namespace ferrule::cpu {
namespace {

using kernels::kWinogradInput;
using kernels::kWinogradOutput;
using kernels::kWinogradPoints;

// A batch of tiles at a time: transform their pixels, multiply each of the 36 points by its own weights, and transform
// the sums back.
class WinogradLoops final : public ProductLoops {
 public:
  // `weights` is the first point's; the others follow it.
  WinogradLoops(const Machine& machine, const Geometry& geometry, const kernels::PackedMatrix& weights, int workers,
                ScratchLayout scratch)
      : machine_(machine),
        geometry_(geometry),
        weights_(weights),
        tiles_down_(ceil_divide(geometry.height.output, kWinogradOutput)),
        tiles_across_(ceil_divide(geometry.width.output, kWinogradOutput)),
        tiles_(geometry.images * tiles_down_ * tiles_across_) {
    // A batch's points take about 256 KB, but it is large enough to pay for streaming the weights.
    const int64_t fitting = 65536 / kWinogradPoints / (weights.depth + weights.columns);
    const int64_t largest = std::max<int64_t>(fitting, weights.size() > 64 * 64 ? 54 : 18);
    batch_ = std::min(tiles_, round_up(ceil_divide(tiles_, ceil_divide(tiles_, largest)), machine.gemm.tile_rows));
    shares_batches_ = ceil_divide(tiles_, batch_) >= 3 * int64_t{workers};
    // An odd number of cache lines apart, so that a tile's 36 points fall into different sets of the cache.
    const auto stride = [&](int64_t channels) { return (ceil_divide(batch_ * channels, 16) | 1) * 16; };
    input_stride_ = stride(weights.depth);
    output_stride_ = stride(weights.columns);
    input_points_ = scratch.add(kWinogradPoints * input_stride_, shares_batches_ ? workers : 1);
    output_points_ = scratch.add(kWinogradPoints * output_stride_, shares_batches_ ? workers : 1);
    zeros_ = scratch.add(weights.depth);
  }

  void run(const float* input, float* output, const kernels::Epilogue& epilogue, Workers& workers,
           std::byte* scratch) const override {
    std::fill_n(zeros_.in(scratch), weights_.depth, 0.0F);
    // Threads take whole batches where there are enough, and otherwise share each phase of one.
    Workers alone;
    Workers& outer = shares_batches_ ? workers : alone;
    Workers& inner = shares_batches_ ? alone : workers;
    outer.run(ceil_divide(tiles_, batch_), [&](int64_t batch, int worker) {
      const int64_t first = batch * batch_;
      const int64_t count = std::min(batch_, tiles_ - first);
      float* inputs = input_points_.in(scratch, worker);
      float* sums = output_points_.in(scratch, worker);
      const auto each = [&](int64_t items, int64_t cost, const auto& body) {
        inner.for_ranges(items, static_cast<double>(cost), [&](int64_t from, int64_t to, int /*worker*/) {
          for (int64_t item = from; item < to; ++item) body(item);
        });
      };
      each(count, 32 * weights_.depth,
           [&](int64_t tile) { load_tile(input, zeros_.in(scratch), first + tile, inputs + tile * weights_.depth); });
      each(kWinogradPoints, count * weights_.size() / 8, [&](int64_t point) {
        kernels::PackedMatrix weights = weights_;
        weights.data += point * weights.size();
        machine_.gemm.multiply({{count, inputs + point * input_stride_, weights.depth},
                                weights,
                                sums + point * output_stride_,
                                weights.columns});
      });
      each(count, 32 * weights_.columns,
           [&](int64_t tile) { store_tile(sums + tile * weights_.columns, first + tile, output, epilogue); });
    });
  }

 private:
  struct Corner {
    int64_t image;
    int64_t y;
    int64_t x;
  };

  Corner corner_of(int64_t tile) const {
    return {tile / tiles_across_ / tiles_down_, tile / tiles_across_ % tiles_down_ * kWinogradOutput,
            tile % tiles_across_ * kWinogradOutput};
  }

  void load_tile(const float* input, const float* zeros, int64_t tile, float* points) const {
    const auto& [images, channels, depth, height, width] = geometry_;
    const Corner corner = corner_of(tile);
    std::array<const float*, kWinogradPoints> pixels;
    for (int64_t i = 0; i < kWinogradInput; ++i) {
      for (int64_t j = 0; j < kWinogradInput; ++j) {
        const int64_t y = corner.y + i - height.pad_begin;
        const int64_t x = corner.x + j - width.pad_begin;
        const bool is_inside = y >= 0 && y < height.input && x >= 0 && x < width.input;
        pixels[i * kWinogradInput + j] =
            is_inside ? input + ((corner.image * height.input + y) * width.input + x) * channels : zeros;
      }
    }
    machine_.winograd.transform_input(pixels.data(), channels, points, input_stride_);
  }

  void store_tile(const float* sums, int64_t tile, float* output, const kernels::Epilogue& epilogue) const {
    const int64_t height = geometry_.height.output;
    const int64_t width = geometry_.width.output;
    const Corner corner = corner_of(tile);
    const int64_t offset = ((corner.image * height + corner.y) * width + corner.x) * weights_.columns;
    const kernels::Target target{output + offset, width * weights_.columns,
                                 std::min(kWinogradOutput, height - corner.y),
                                 std::min(kWinogradOutput, width - corner.x)};
    machine_.winograd.transform_output(sums, output_stride_, weights_.columns, target, epilogue.at(offset, 0));
  }

  const Machine& machine_;
  Geometry geometry_;
  kernels::PackedMatrix weights_;
  int64_t tiles_down_;
  int64_t tiles_across_;
  int64_t tiles_;
  int64_t batch_;
  bool shares_batches_;
  int64_t input_stride_;
  int64_t output_stride_;
  ScratchPart<> input_points_;
  ScratchPart<> output_points_;
  ScratchPart<> zeros_;
};

class WinogradConvolution final : public ConvolutionOperator {
 public:
  WinogradConvolution(Node& node, const Fusion& fusion, Lowering& lowering)
      : ConvolutionOperator(node, "winograd", fusion, lowering),
        weights_(machine_.packed(group_channels(), filters())) {
    // The transform is the same for every weight, so it can work on taps that are packed already.
    pack_weights(node, lowering, "winograd", kWinogradPoints * weights_.size(),
                 [&](const float* weights, float* packed) {
                   Tensor packed_taps = allocate_tensor(DType::Float32, {taps(), weights_.size()});
                   kernels::PackedMatrix matrix = weights_;
                   for (int64_t tap = 0; tap < taps(); ++tap) {
                     matrix.data = packed_taps.data<float>() + tap * matrix.size();
                     machine_.gemm.pack(weights + tap, taps(), group_channels() * taps(), matrix);
                   }
                   machine_.winograd.transform_weights(packed_taps.data<float>(), matrix.size(), packed);
                 });
    weights_.data = packed();
  }

 private:
  std::unique_ptr<ProductLoops> loops(const Shape& input, const Shape& /*output*/, int workers,
                                      ScratchLayout scratch) const override {
    return std::make_unique<WinogradLoops>(machine_, geometry(input), weights_, workers, scratch);
  }

  kernels::PackedMatrix weights_;
};

}  // namespace

bool suits_winograd(const Node& node) {
  const Shape weights = node.input(1)->constant()->shape();
  if (weights.rank() != 4 || weights[2] != 3 || weights[3] != 3 || node.attributes.integer("group", 1) != 1)
    return false;
  const Window window(node.attributes);
  if (window.stride(0) != 1 || window.stride(1) != 1 || window.dilation(0) != 1 || window.dilation(1) != 1)
    return false;
  // With fewer channels the transforms cost more than the products save.
  if (weights[0] < 16 || weights[1] < 16) return false;

  // Each weight is read once for a batch of tiles, so large weights need many tiles. An image of unknown size counts
  // as the smallest that is worth it.
  const Dims& output = *node.output()->fact.dims;
  const auto tiles_along = [&](size_t axis) {
    return output[axis].is_number() ? ceil_divide(output[axis].number(), kWinogradOutput) : 4;
  };
  const double tiles = static_cast<double>(tiles_along(1)) * static_cast<double>(tiles_along(2));
  const bool is_thin = output[1].is(1) || output[2].is(1);
  return !is_thin && tiles >= (weights[0] * weights[1] <= 256 * 256 ? 9 : 36);
}

Tuned make_winograd_convolution(Node& node, const Fusion& fusion, Lowering& lowering) {
  return std::make_shared<WinogradConvolution>(node, fusion, lowering);
}

}  // namespace ferrule::cpu
