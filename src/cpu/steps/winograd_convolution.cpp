#include "cpu/steps/convolution.h"
#include "kernels/winograd.h"

namespace ferrule::cpu {
namespace {

using kernels::kWinogradInput;
using kernels::kWinogradOutput;
using kernels::kWinogradPoints;

constexpr int64_t kTaps = 9;

// A batch of tiles at a time: transform their pixels, multiply each of the 36 points by its own weights, and transform
// the sums back. A tile with an infinity or a NaN is summed directly, so that only the windows that hold it see it.
class WinogradLoops final : public ProductLoops {
 public:
  // `weights` is the first point's. The other points' follow it, and then the 9 taps' as they are.
  WinogradLoops(const Machine& machine, const Geometry& geometry, const kernels::PackedMatrix& weights, int workers,
                ScratchLayout scratch)
      : machine_(machine),
        geometry_(geometry),
        weights_(weights),
        tiles_down_(ceil_divide(geometry.height.output, kWinogradOutput)),
        tiles_across_(ceil_divide(geometry.width.output, kWinogradOutput)),
        tiles_(geometry.images * tiles_down_ * tiles_across_) {
    // A batch's points take half the cache, but it is large enough to pay for streaming the weights.
    const int64_t fitting =
        block_cache_bytes() / 2 / int64_t{sizeof(float)} / kWinogradPoints / (weights.depth + weights.columns);
    const int64_t largest = std::max<int64_t>(fitting, weights.size() > 64 * 64 ? 54 : 18);
    batch_ = std::min(tiles_, round_up(ceil_divide(tiles_, ceil_divide(tiles_, largest)), machine.gemm.tile_rows));
    shares_batches_ = ceil_divide(tiles_, batch_) >= 3 * int64_t{workers};
    // An odd number of cache lines apart, so that a tile's 36 points fall into different sets of the cache.
    const auto stride = [&](int64_t channels) { return (ceil_divide(batch_ * channels, 16) | 1) * 16; };
    input_stride_ = stride(weights.depth);
    output_stride_ = stride(weights.columns);
    input_points_ = scratch.add(kWinogradPoints * input_stride_, shares_batches_ ? workers : 1);
    output_points_ = scratch.add(kWinogradPoints * output_stride_, shares_batches_ ? workers : 1);
    is_ordinary_ = scratch.add<bool>(batch_, shares_batches_ ? workers : 1);
    zeros_ = scratch.add(weights.depth);
    product_scratch_ = scratch.add(weights.scratch_size(std::max(batch_, kWinogradOutput)), workers);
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
      bool* is_ordinary = is_ordinary_.in(scratch, worker);
      const auto each = [&](int64_t items, int64_t cost, const auto& body) {
        inner.for_ranges(items, static_cast<double>(cost), [&](int64_t from, int64_t to, int inner_worker) {
          // Only one of the two is ever other than 0.
          float* product_scratch = product_scratch_.in(scratch, worker + inner_worker);
          for (int64_t item = from; item < to; ++item) body(item, product_scratch);
        });
      };
      each(count, 32 * weights_.depth, [&](int64_t tile, float* /*product_scratch*/) {
        const Pixels pixels = pixels_of(input, zeros_.in(scratch), first + tile);
        is_ordinary[tile] = machine_.winograd().transform_input(pixels.data(), weights_.depth,
                                                                inputs + tile * weights_.depth, input_stride_);
      });
      each(kWinogradPoints, count * weights_.size() / 8, [&](int64_t point, float* product_scratch) {
        machine_.gemm.multiply({.a = {count, inputs + point * input_stride_, weights_.depth},
                                .b = weights_.nth(point),
                                .c = sums + point * output_stride_,
                                .c_stride = weights_.columns,
                                .scratch = product_scratch});
      });
      each(count, 32 * weights_.columns, [&](int64_t tile, float* product_scratch) {
        const kernels::Target target = target_of(output, first + tile);
        const kernels::Epilogue part = epilogue.at(target.data - output, 0);
        if (!is_ordinary[tile])
          return sum_directly(pixels_of(input, zeros_.in(scratch), first + tile), target, part, product_scratch);
        machine_.winograd().transform_output(sums + tile * weights_.columns, output_stride_, weights_.columns, target,
                                             part);
      });
    });
  }

 private:
  using Pixels = std::array<const float*, kWinogradPoints>;
  struct Corner {
    int64_t image;
    int64_t y;
    int64_t x;
  };

  Corner corner_of(int64_t tile) const {
    return {tile / tiles_across_ / tiles_down_, tile / tiles_across_ % tiles_down_ * kWinogradOutput,
            tile % tiles_across_ * kWinogradOutput};
  }

  Pixels pixels_of(const float* input, const float* zeros, int64_t tile) const {
    const auto& [images, channels, depth, height, width] = geometry_;
    const Corner corner = corner_of(tile);
    Pixels pixels;
    for (int64_t i = 0; i < kWinogradInput; ++i) {
      for (int64_t j = 0; j < kWinogradInput; ++j) {
        const int64_t y = corner.y + i - height.pad_begin;
        const int64_t x = corner.x + j - width.pad_begin;
        const bool is_inside = y >= 0 && y < height.input && x >= 0 && x < width.input;
        pixels[i * kWinogradInput + j] =
            is_inside ? input + ((corner.image * height.input + y) * width.input + x) * channels : zeros;
      }
    }
    return pixels;
  }

  kernels::Target target_of(float* output, int64_t tile) const {
    const int64_t height = geometry_.height.output;
    const int64_t width = geometry_.width.output;
    const Corner corner = corner_of(tile);
    const int64_t offset = ((corner.image * height + corner.y) * width + corner.x) * weights_.columns;
    return {output + offset, width * weights_.columns, std::min(kWinogradOutput, height - corner.y),
            std::min(kWinogradOutput, width - corner.x)};
  }

  // A product for each tap of each row of the tile. Each takes the sums so far as its residual.
  void sum_directly(const Pixels& pixels, const kernels::Target& tile, const kernels::Epilogue& epilogue,
                    float* product_scratch) const {
    for (int64_t y = 0; y < tile.rows; ++y) {
      float* row = tile.data + y * tile.row_stride;
      for (int64_t tap = 0; tap < kTaps; ++tap) {
        kernels::Epilogue part = tap + 1 == kTaps ? epilogue : kernels::Epilogue();
        part.residual = tap > 0 ? row : epilogue.at(y * tile.row_stride, 0).residual;
        const kernels::Rows rows{.count = tile.columns,
                                 .taps = pixels.data() + (y + tap / 3) * kWinogradInput + tap % 3,
                                 .run = weights_.depth};
        machine_.gemm.multiply({rows, weights_.nth(kWinogradPoints + tap), row, weights_.columns, part, 0,
                                weights_.columns, nullptr, product_scratch});
      }
    }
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
  ScratchPart<bool> is_ordinary_;  // for each tile of a batch
  ScratchPart<> zeros_;
  ScratchPart<> product_scratch_;
};

class WinogradConvolution final : public ConvolutionLayer {
 public:
  WinogradConvolution(const LayerSpec& spec, const Lowering& lowering) : ConvolutionLayer("winograd", spec, lowering) {
    const kernels::PackedMatrix layout = machine_.packed(group_channels(), filters());
    const auto fill = [&](const kernels::PackedMatrix& to) {
      pack(lowering.reader.whole(spec.weights->weight(), to.type), to, lowering);
    };
    weights_ = PackedWeights(lowering, spec.weights, "winograd", layout, kWinogradPoints + kTaps, fill,
                             machine_.is_fast_fine_enough_for_winograd ? machine_.low_precision_for(layout) : nullptr);
    name_kernel(weights_);
  }

  std::unique_ptr<ProductLoops> loops(const Shape& input, const Shape& /*output*/, int workers,
                                      ScratchLayout scratch) const override {
    return std::make_unique<WinogradLoops>(machine_, geometry(input), weights_, workers, scratch);
  }

 private:
  // The transform is the same for every weight, so it can work on taps that are packed already.
  void pack(const TensorView& weights, const kernels::PackedMatrix& to, const Lowering& lowering) const {
    const int64_t channels = group_channels();
    for (int64_t tap = 0; tap < kTaps; ++tap) {
      pack_in_parallel(lowering, {weights.data<float>() + tap, kTaps, channels * kTaps, 0, channels, 0, filters()},
                       to.nth(kWinogradPoints + tap));
    }
    machine_.winograd().transform_weights(static_cast<const float*>(to.nth(kWinogradPoints).data), to.size(),
                                          static_cast<float*>(to.data));
  }

  PackedWeights weights_;
};

}  // namespace

std::unique_ptr<ProductLayer> make_winograd_convolution(const LayerSpec& spec, const Lowering& lowering) {
  return std::make_unique<WinogradConvolution>(spec, lowering);
}

}  // namespace ferrule::cpu
