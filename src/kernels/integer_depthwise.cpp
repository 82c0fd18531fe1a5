#include "kernels/integer_depthwise.h"

#include "kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/integer_depthwise.cpp"
#include <hwy/foreach_target.h>

#include "kernels/byte_tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ferrule::kernels::HWY_NAMESPACE {
namespace {

struct Quads {
  static void interleave(const std::uint8_t* const* lines, int64_t count, std::uint32_t* lanes) {
    interleave_four(lines, count, kInputShift, reinterpret_cast<std::uint8_t*>(lanes));
  }

  static HWY_INLINE IntegerVec add(IntegerVec sum, IntegerVec a, IntegerVec weights) {
    return add_products(sum, a, weights);
  }
};

struct Pairs {
  static void interleave(const std::uint8_t* const* lines, int64_t count, std::uint32_t* lanes) {
    const std::uint8_t* first = lines[0];
    const std::uint8_t* second = lines[1];
    for_overlapping<std::uint32_t>(count, [&](auto tag, int64_t i) FERRULE_INLINE {
      const hn::Rebind<std::uint8_t, decltype(tag)> bytes;
      const auto high = hn::ShiftLeft<16>(hn::PromoteTo(tag, hn::LoadU(bytes, second + i)));
      hn::StoreU(hn::Or(hn::PromoteTo(tag, hn::LoadU(bytes, first + i)), high), tag, lanes + i);
    });
  }

  static HWY_INLINE IntegerVec add(IntegerVec sum, IntegerVec a, IntegerVec weights) {
#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
    IntegerVec products;
    asm("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0"
        : "+v"(sum.raw), "=&v"(products.raw)
        : "v"(weights.raw), "vm"(a.raw));
    return sum;
#elif HWY_ARCH_ARM_A64
    const int16x8_t left = vreinterpretq_s16_s32(a.raw);
    const int16x8_t right = vreinterpretq_s16_s32(weights.raw);
    const int32x4_t low = vmull_s16(vget_low_s16(left), vget_low_s16(right));
    return hn::Add(sum, IntegerVec(vpaddq_s32(low, vmull_high_s16(left, right))));
#else
    return hn::Add(sum, hn::Add(hn::Mul(signed_field<16>(a, 0), signed_field<16>(weights, 0)),
                                hn::Mul(signed_field<16>(a, 1), signed_field<16>(weights, 1))));
#endif
  }
};

// Four vectors of weights and a temporary leave room for 2 x 4 sums in 16 registers, and for 4 x 4 in 32.
constexpr int kTilePixels = kPanelVectors;
constexpr int64_t kBlockPixels = 16;

template <class Way, int kVectors>
HWY_NOINLINE void convolve_strip(const DepthwiseLanes& given, const SumTarget& target, int64_t channel) {
  constexpr int64_t kWidth = kVectors * kLanes;
  const DepthwiseLanes lanes = given;
  const std::int32_t* offsets = target.offsets + channel;
  alignas(kCacheLine) std::int32_t totals[kBlockPixels * kWidth];
  SumBlock block{totals, kWidth, 0, 0, channel, HWY_MIN(kWidth, lanes.channels - channel)};
  for (; block.first_row < lanes.pixels; block.first_row += kBlockPixels) {
    block.rows = HWY_MIN(kBlockPixels, lanes.pixels - block.first_row);
    for (int64_t pixel = 0; pixel < block.rows; pixel += kTilePixels) {
      // The last tile repeats the last pixel.
      const std::uint32_t* from[kTilePixels];
      FERRULE_UNROLL for (int p = 0; p < kTilePixels; ++p) {
        from[p] = lanes.input + HWY_MIN(block.first_row + pixel + p, lanes.pixels - 1) * lanes.pixel_stride + channel;
      }
      IntegerVec sums[kTilePixels][kVectors];
      for_each_sum(sums, [&](IntegerVec& sum, int /*p*/, int v)
                             FERRULE_INLINE { sum = hn::LoadU(Integers(), offsets + v * kLanes); });
      int64_t left = lanes.bands * lanes.taps;
      int64_t tap = 0;
      int64_t band = 0;
      const std::uint32_t* filter = lanes.weights + channel;
      do {
        const int64_t offset = band + tap * lanes.tap_stride;
        IntegerVec weights[kVectors];
        FERRULE_UNROLL for (int v = 0; v < kVectors; ++v) weights[v] = load_groups(filter, v);
        for_each_sum(sums, [&](IntegerVec& sum, int p, int v)
                               FERRULE_INLINE { sum = Way::add(sum, load_groups(from[p] + offset, v), weights[v]); });
        filter += lanes.channels;
        if (++tap == lanes.taps) {
          tap = 0;
          band += lanes.band_stride;
        }
      } while (--left > 0);
      for_each_sum(sums, [&](IntegerVec& sum, int p, int v) FERRULE_INLINE {
        hn::Store(sum, Integers(), totals + (pixel + p) * kWidth + v * kLanes);
      });
    }
    finish_sums(block, target);
  }
}

template <class Way>
void convolve(const DepthwiseLanes& lanes, const SumTarget& target) {
  for (int64_t channel = 0; channel < lanes.channels; channel += kNarrowedVectors * kLanes) {
    with_vectors<kNarrowedVectors>(lanes.channels - channel,
                                   [&]<int kVectors>() { convolve_strip<Way, kVectors>(lanes, target, channel); });
  }
}

constexpr IntegerDepthwiseKernels kQuadTable{4, kInputShift, Quads::interleave, convolve<Quads>};
constexpr IntegerDepthwiseKernels kPairTable{2, 0, Pairs::interleave, convolve<Pairs>};

}  // namespace
}  // namespace ferrule::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ferrule::kernels {

const IntegerDepthwiseKernels& integer_depthwise_kernels(Features features, bool has_centred_weights) {
  const Isa isa = widest_isa(features);
  const Features byte_products = isa == Isa::Avx512 ? kAvx512Vnni : isa == Isa::Avx2 ? kAvxVnni : kDotProduct;
  if (has_centred_weights && (features & byte_products) != 0) return FERRULE_TABLE_FOR(isa, kQuadTable);
  return FERRULE_TABLE_FOR(isa, kPairTable);
}

}  // namespace ferrule::kernels
#endif
