// Moves pixels between a Java array and a tensor. Both are seen as strided samples, and each channel of the target is a
// weighted sum of the source's, which covers order, range, normalisation, grey and alpha.
#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>

#include "bind.h"
#include "ort/value.h"

// The loops below are written for the compiler to vectorise, and the x86 baseline has no byte shuffles.
#if !defined(__x86_64__) || !defined(__GLIBC__)
#define FERRULE_VECTORISED
#elif defined(__clang__)
#define FERRULE_VECTORISED [[gnu::target_clones("avx2", "default")]]
#else
#define FERRULE_VECTORISED [[gnu::flatten, gnu::target_clones("avx2", "default")]]
#endif

namespace ferrule::java {
namespace {

constexpr int kMostChannels = 4;
// Pixels a pass, so that the floats between source and target stay in the first-level cache.
constexpr int64_t kBlock = 1024;

// As ferrule.Samples lays it out: in planes, or in whole pixels without gaps. Offsets and steps count samples.
struct Samples {
  int64_t sample_bytes;  // 1 and 2 are unsigned integers, 4 is float
  int64_t channels;
  int64_t first;
  int64_t row_step;
  int64_t pixel_step;
  int64_t channel_step;
  std::byte* memory = nullptr;

  bool has_float_planes() const {
    return sample_bytes == sizeof(float) && pixel_step == 1 &&
           reinterpret_cast<std::uintptr_t>(memory) % sizeof(float) == 0;
  }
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
  const bool is_whole = pixel_step == 1 || (pixel_step == channels && channel_step == 1);
  if (!is_sane || !is_whole ||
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

template <class T>
T read(const std::byte* items, int64_t index) {
  T item;
  std::memcpy(&item, items + index * sizeof(T), sizeof(T));
  return item;
}

template <class T>
void write(std::byte* items, int64_t index, T item) {
  std::memcpy(items + index * sizeof(T), &item, sizeof(T));
}

// Shifts take four bytes apart, or put them together, several times as fast as shuffles do.
template <class Sample, int step>
constexpr bool kIsWord = sizeof(Sample) == 1 && step == 4 && std::endian::native == std::endian::little;

// out = weight * channel + bias
FERRULE_VECTORISED void load(const Samples& source, const std::byte* pixels, int channel, float weight, float bias,
                             int64_t count, float* __restrict out) {
  const int64_t offset = channel * source.channel_step;
  with_layout(source, [=]<class Sample>(Sample, auto step) {
    for (int64_t x = 0; x < count; ++x) {
      if constexpr (kIsWord<Sample, step>) {
        out[x] = static_cast<float>((read<int32_t>(pixels, x) >> (8 * channel)) & 0xff) * weight + bias;
      } else {
        out[x] = static_cast<float>(read<Sample>(pixels, x * step + offset)) * weight + bias;
      }
    }
  });
}

// Rounds and clamps, and gives 0 for NaN. Adding 2^23 leaves the nearest integer in the low bits, and clamping those
// takes a third of the instructions that GCC spends on clamping a float.
template <class Sample>
int32_t rounded(float value) {
  constexpr float kShift = 0x1p23F;
  constexpr auto kZero = std::bit_cast<int32_t>(kShift);
  constexpr int32_t kMost = std::numeric_limits<Sample>::max();
  const int32_t bits = std::min(std::max(std::bit_cast<int32_t>(value + kShift), kZero), kZero + kMost);
  return bits & kMost & -static_cast<int32_t>(!std::isnan(value));
}

using Block = std::array<float, kBlock>;

// A stretch of one channel of the target: weight * values + bias.
struct Stretch {
  const float* values = nullptr;
  float weight = 1;
  float bias = 0;
};

// Interleaves as many stretches as a pixel has samples.
FERRULE_VECTORISED void store(const Samples& target, const Stretch* stretches, int64_t count,
                              std::byte* __restrict out) {
  with_layout(target, [=]<class Sample>(Sample, auto step) {
    for (int64_t x = 0; x < count; ++x) {
      uint32_t word = 0;
      for (int channel = 0; channel < step; ++channel) {
        const float value = stretches[channel].values[x] * stretches[channel].weight + stretches[channel].bias;
        if constexpr (kIsWord<Sample, step>) {
          word |= static_cast<uint32_t>(rounded<Sample>(value)) << (8 * channel);
        } else if constexpr (std::is_integral_v<Sample>) {
          write(out, x * step + channel, static_cast<Sample>(rounded<Sample>(value)));
        } else {
          write(out, x * step + channel, value);
        }
      }
      if constexpr (kIsWord<Sample, step>) write(out, x, word);
    }
  });
}

// `weights` has one for each channel of the source, and then a bias. The result is in `out` unless it needs no pass.
Stretch mix(const Samples& source, int64_t y, int64_t x, int64_t count, const float* weights, float* out) {
  static constexpr Block kZeros{};
  const int64_t terms = source.channels - std::count(weights, weights + source.channels, 0.0F);
  const float bias = weights[source.channels];
  if (terms == 0) return {kZeros.data(), 0, bias};
  Block term;
  bool is_first = true;
  for (int channel = 0; channel < source.channels; ++channel) {
    if (weights[channel] == 0) continue;
    if (terms == 1 && source.has_float_planes()) {
      return {reinterpret_cast<const float*>(source.at(y, x, channel)), weights[channel], bias};
    }
    load(source, source.at(y, x, 0), channel, weights[channel], is_first ? bias : 0, count,
         is_first ? out : term.data());
    if (!std::exchange(is_first, false)) std::transform(out, out + count, term.begin(), out, std::plus());
  }
  return {out};
}

void convert(const Samples& source, const Samples& target, int width, int height, const float* matrix) {
  const bool is_planar = target.pixel_step == 1;
  std::array<Block, kMostChannels> blocks;
  std::array<Stretch, kMostChannels> stretches;
  for (int64_t y = 0; y < height; ++y) {
    for (int64_t x = 0; x < width; x += kBlock) {
      const int64_t count = std::min(kBlock, width - x);
      for (int channel = 0; channel < target.channels; ++channel) {
        std::byte* plane = target.at(y, x, channel);
        float* out = target.has_float_planes() ? reinterpret_cast<float*>(plane) : blocks[channel].data();
        stretches[channel] = mix(source, y, x, count, matrix + channel * (source.channels + 1), out);
        const bool is_in_place = stretches[channel].values == static_cast<void*>(plane);
        if (is_planar && !is_in_place) store(target, &stretches[channel], count, plane);
      }
      if (!is_planar) store(target, stretches.data(), count, target.at(y, x, 0));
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
  if (std::ssize(matrix) != target.channels * (source.channels + 1)) {
    ort::refuse("expected a row of weights for each channel of the target");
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
