// Moves pixels between a Java array and a tensor. Both are seen as strided samples, and each channel of the target is a
// weighted sum of the source's, which covers order, range, normalisation, grey and alpha.
#include <algorithm>
#include <array>
#include <limits>

#include "bind.h"
#include "ort/value.h"

// The loops below are written for the compiler to vectorise, and the x86 baseline has no byte shuffles.
#if defined(__x86_64__) && defined(__GLIBC__)
#define FERRULE_VECTORISED [[gnu::flatten, gnu::target_clones("avx2", "default")]]
#else
#define FERRULE_VECTORISED
#endif

namespace ferrule::java {
namespace {

constexpr int kMostChannels = 4;
// Pixels a pass, so that the floats between source and target stay in the first-level cache.
constexpr int64_t kBlock = 1024;

// As ferrule.Samples lays it out. Offsets and steps count samples.
struct Samples {
  int64_t sample_bytes;  // 1 and 2 are unsigned integers, 4 is float
  int64_t channels;
  int64_t first;
  int64_t row_step;
  int64_t pixel_step;
  int64_t channel_step;
  std::byte* memory = nullptr;

  std::byte* at(int64_t y, int64_t x, int64_t channel) const {
    return memory + (first + y * row_step + x * pixel_step + channel * channel_step) * sample_bytes;
  }
};

Samples checked_samples(const std::vector<int64_t>& numbers, int width, int height, size_t bytes) {
  const Samples samples{numbers.at(0), numbers.at(1), numbers.at(2), numbers.at(3), numbers.at(4), numbers.at(5)};
  const auto [size, channels, first, row_step, pixel_step, channel_step, memory] = samples;
  const auto room = static_cast<int64_t>(bytes);
  const bool is_sane = (size == 1 || size == 2 || size == 4) && channels >= 1 && channels <= kMostChannels &&
                       pixel_step >= 1 && pixel_step <= kMostChannels && width > 0 && height > 0 && first >= 0 &&
                       first <= room && row_step >= 0 && row_step <= std::numeric_limits<int32_t>::max() &&
                       channel_step >= 0 && channel_step <= room;
  if (!is_sane ||
      first + (height - 1) * row_step + (width - 1) * pixel_step + (channels - 1) * channel_step >= room / size) {
    ort::refuse("the pixels do not lie within their " + std::to_string(bytes) + " bytes");
  }
  return samples;
}

// Calls `visit` with a sample of the right type, and the pixel step as a constant.
template <class Visit>
void with_layout(const Samples& samples, const Visit& visit) {
  const auto with_step = [&](auto sample) {
    switch (samples.pixel_step) {
      case 1: return visit(sample, std::integral_constant<int, 1>());
      case 2: return visit(sample, std::integral_constant<int, 2>());
      case 3: return visit(sample, std::integral_constant<int, 3>());
      default: return visit(sample, std::integral_constant<int, 4>());
    }
  };
  if (samples.sample_bytes == 1) return with_step(uint8_t());
  if (samples.sample_bytes == 2) return with_step(uint16_t());
  with_step(float());
}

// out = weight * channel + bias
FERRULE_VECTORISED void load(const Samples& source, const std::byte* channel, float weight, float bias, int64_t count,
                             float* __restrict out) {
  with_layout(source, [=]<class Sample>(Sample, auto step) {
    for (int64_t x = 0; x < count; ++x) {
      Sample sample;
      std::memcpy(&sample, channel + x * step * sizeof(Sample), sizeof(Sample));
      out[x] = static_cast<float>(sample) * weight + bias;
    }
  });
}

// Rounds and clamps. NaN gives 0.
template <class Sample>
Sample narrowed(float value) {
  if constexpr (std::is_integral_v<Sample>) {
    constexpr float kMost = std::numeric_limits<Sample>::max();
    return static_cast<Sample>(static_cast<int32_t>(std::min(kMost, std::max(0.0F, value + 0.5F))));
  } else {
    return value;
  }
}

using Block = std::array<float, kBlock>;

// Interleaves as many blocks as a pixel has samples.
FERRULE_VECTORISED void store(const Samples& target, const Block* blocks, int64_t count, std::byte* __restrict out) {
  with_layout(target, [=]<class Sample>(Sample, auto step) {
    for (int64_t x = 0; x < count; ++x) {
      for (int channel = 0; channel < step; ++channel) {
        const auto sample = narrowed<Sample>(blocks[channel][x]);
        std::memcpy(out + (x * step + channel) * sizeof(Sample), &sample, sizeof(Sample));
      }
    }
  });
}

// `weights` has one for each channel of the source, and then a bias.
void mix(const Samples& source, int64_t y, int64_t x, int64_t count, const float* weights, float* out, Block& spare) {
  bool is_first = true;
  for (int channel = 0; channel < source.channels; ++channel) {
    if (weights[channel] == 0) continue;
    const float bias = is_first ? weights[source.channels] : 0;
    load(source, source.at(y, x, channel), weights[channel], bias, count, is_first ? out : spare.data());
    if (!std::exchange(is_first, false)) std::transform(out, out + count, spare.begin(), out, std::plus());
  }
  if (is_first) std::fill_n(out, count, weights[source.channels]);
}

void convert(const Samples& source, const Samples& target, int width, int height, const float* matrix) {
  const bool is_planar = target.pixel_step == 1;
  const bool is_aligned = reinterpret_cast<std::uintptr_t>(target.memory) % alignof(float) == 0;
  const bool mixes_in_place = is_planar && is_aligned && target.sample_bytes == sizeof(float);
  std::array<Block, kMostChannels> blocks;
  Block spare;
  for (int64_t y = 0; y < height; ++y) {
    for (int64_t x = 0; x < width; x += kBlock) {
      const int64_t count = std::min(kBlock, width - x);
      for (int channel = 0; channel < target.channels; ++channel) {
        std::byte* plane = target.at(y, x, channel);
        float* out = mixes_in_place ? reinterpret_cast<float*>(plane) : blocks[channel].data();
        mix(source, y, x, count, matrix + channel * (source.channels + 1), out, spare);
        if (is_planar && !mixes_in_place) store(target, &blocks[channel], count, plane);
      }
      if (!is_planar) store(target, blocks.data(), count, target.at(y, x, 0));
    }
  }
}

void move_pixels(const PrimitiveArray& array, const std::vector<int64_t>& array_layout,
                 const std::shared_ptr<ort::ValueObject>& value, const std::vector<int64_t>& tensor_layout,
                 bool is_to_tensor, int width, int height, const std::vector<float>& matrix) {
  const ort::Dense& dense = ort::dense_of(*value);
  if (dense.dtype() == DType::String) ort::refuse("expected a tensor of numbers, found strings");
  Samples image = checked_samples(array_layout, width, height, array.byte_size());
  Samples tensor = checked_samples(tensor_layout, width, height, dense.byte_size());
  const Samples& source = is_to_tensor ? image : tensor;
  const Samples& target = is_to_tensor ? tensor : image;
  const bool has_gaps = target.pixel_step > 1 && (target.pixel_step != target.channels || target.channel_step != 1);
  if (has_gaps || std::ssize(matrix) != target.channels * (source.channels + 1)) {
    ort::refuse("expected a row of weights for each sample of a target's pixel");
  }

  const auto pixels = array.lock();
  image.memory = pixels.get();
  tensor.memory = static_cast<std::byte*>(dense.data());
  convert(source, target, width, height, matrix.data());
}

}  // namespace

void add_image_methods(const Methods& methods) {
  methods.add<move_pixels>("movePixels");
}

}  // namespace ferrule::java
