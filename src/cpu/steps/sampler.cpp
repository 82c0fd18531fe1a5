#include "cpu/steps/sampler.h"

namespace ferrule::cpu {

Sampler::Sampler(kernels::Isa isa, const Sizes& sizes, bool takes_largest, int workers, ScratchLayout scratch)
    : sizes_(sizes),
      blend_(takes_largest ? kernels::line_kernels(isa).largest_weighted : kernels::line_kernels(isa).blend),
      copy_(kernels::plane_copy(isa, sizeof(float))),
      moves_channels_(sizes.channels >= 4 && 3 * sizes.taps >= static_cast<double>(sizes.images * sizes.pixels)),
      moved_(scratch.add(moves_channels_ ? sizes.images * sizes.channels * sizes.pixels : 0)),
      values_(scratch.add(moves_channels_ ? checked_multiply(PointTaps::kMostPoints, sizes.channels) : 0, workers)),
      positions_(scratch.add<std::int32_t>(sizes.most_taps, workers)),
      weights_(scratch.add(sizes.most_taps, workers)) {}

const float* Sampler::prepare(const float* x, Workers& workers, std::byte* scratch) const {
  if (!moves_channels_) return x;
  float* moved = moved_.in(scratch);
  const int64_t channels = sizes_.channels;
  const int64_t pixels = sizes_.pixels;
  workers.for_ranges(sizes_.images * pixels, static_cast<double>(channels) / 4, [&](int64_t first, int64_t last, int) {
    for (int64_t count = 0; first < last; first += count) {
      count = std::min(last - first, pixels - first % pixels);
      copy_(x + first / pixels * channels * pixels + first % pixels, moved + first * channels,
            kernels::Plane::transposition(count, channels, pixels, channels));
    }
  });
  return moved;
}

void Sampler::sample(const float* prepared, int64_t image, const PointTaps& taps, float* to, int64_t channel_stride,
                     std::byte* scratch, int worker) const {
  const int64_t channels = sizes_.channels;
  const float* from = prepared + image * channels * sizes_.pixels;
  if (!moves_channels_)
    return blend_({from, to, channels, sizes_.pixels, channel_stride, 1, 0, taps.points()}, taps.lists());
  float* values = values_.in(scratch, worker);
  blend_({from, values, 1, sizes_.pixels, taps.points(), channels}, taps.lists());
  copy_(values, to, kernels::Plane::transposition(channels, taps.points(), channels, channel_stride));
}

}  // namespace ferrule::cpu
