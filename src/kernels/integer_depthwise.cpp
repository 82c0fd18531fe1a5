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
    return add_pair_products(sum, a, weights);
  }
};

// Four vectors of weights and a temporary leave room for 2 x 4 sums in 16 registers, and for 4 x 4 in 32.
constexpr int kTilePixels = kPanelVectors;

// For the kinds of target that are too rare for a copy of the loop each.
template <int kVectors>
class ThroughMemory {
 public:
  ThroughMemory(const SumTarget& target, int64_t column, int64_t columns)
      : target_(target), column_(column), columns_(columns) {}

  template <int kRows>
  HWY_INLINE void store(IntegerVec (&sums)[kRows][kVectors], int64_t row) {
    for_each_sum(sums, [&](IntegerVec& sum, int r, int v)
                           FERRULE_INLINE { hn::Store(sum, Integers(), sums_ + (rows_ + r) * kWidth + v * kLanes); });
    end_ = row + kRows;
    rows_ += kRows;
    if (rows_ == kMostRows) flush();
  }

  void flush() {
    finish_sums({sums_, kWidth, end_ - rows_, rows_, column_, columns_}, target_);
    rows_ = 0;
  }

 private:
  static constexpr int64_t kWidth = kVectors * kLanes;
  static constexpr int64_t kMostRows = 16;

  alignas(kCacheLine) std::int32_t sums_[kMostRows * kWidth];
  const SumTarget& target_;
  int64_t column_;
  int64_t columns_;
  int64_t rows_ = 0;
  int64_t end_ = 0;
};

// With kTaps of 0 the window has any size. Otherwise it is one band of so many taps, whose weights stay in registers.
template <class Way, class Outlet, int kVectors, int kTaps>
HWY_NOINLINE void convolve_strip(const DepthwiseLanes& given, const SumTarget& target, int64_t channel) {
  const DepthwiseLanes lanes = given;
  const std::int32_t* offsets = target.offsets + channel;
  Outlet outlet(target, channel, HWY_MIN(kVectors * kLanes, lanes.channels - channel));
  if constexpr (kTaps > 0) {
    IntegerVec weights[kTaps][kVectors];
    for_each_sum(weights, [&](IntegerVec& weight, int tap, int v) FERRULE_INLINE {
      weight = load_groups(lanes.weights + tap * lanes.channels + channel, v);
    });
    const std::uint32_t* from = lanes.input + channel;
    const auto run = [&]<int kPixels>(int64_t pixel) FERRULE_INLINE {
      IntegerVec sums[kPixels][kVectors];
      for_each_sum(sums, [&](IntegerVec& sum, int /*p*/, int v)
                             FERRULE_INLINE { sum = hn::LoadU(Integers(), offsets + v * kLanes); });
      FERRULE_UNROLL for (int tap = 0; tap < kTaps; ++tap) {
        for_each_sum(sums, [&](IntegerVec& sum, int p, int v) FERRULE_INLINE {
          sum = Way::add(sum, load_groups(from + (pixel + p) * lanes.pixel_stride + tap * lanes.tap_stride, v),
                         weights[tap][v]);
        });
      }
      outlet.store(sums, pixel);
    };
    constexpr int kTogether = kVectors > 2 ? 2 : 4;
    int64_t pixel = 0;
    for (; pixel + kTogether <= lanes.pixels; pixel += kTogether) run.template operator()<kTogether>(pixel);
    for (; pixel < lanes.pixels; ++pixel) run.template operator()<1>(pixel);
    return;
  }
  for (int64_t pixel = 0; pixel < lanes.pixels; pixel += kTilePixels) {
    // The last tile repeats the last pixel.
    const std::uint32_t* from[kTilePixels];
    FERRULE_UNROLL for (int p = 0; p < kTilePixels; ++p) {
      from[p] = lanes.input + HWY_MIN(pixel + p, lanes.pixels - 1) * lanes.pixel_stride + channel;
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
    store_some(outlet, sums, pixel, lanes.pixels - pixel);
  }
  if constexpr (std::is_same_v<Outlet, ThroughMemory<kVectors>>) outlet.flush();
}

template <class Way>
void convolve(const DepthwiseLanes& lanes, const SumTarget& target) {
  for (int64_t channel = 0; channel < lanes.channels; channel += kNarrowedVectors * kLanes) {
    with_vectors<kNarrowedVectors>(lanes.channels - channel, [&]<int kVectors>() {
      if (target.kind != SumKind::Byte || target.residual != nullptr) {
        return convolve_strip<Way, ThroughMemory<kVectors>, kVectors, 0>(lanes, target, channel);
      }
      if constexpr (std::is_same_v<Way, Quads> && kPanelVectors == 4) {
        if (lanes.bands == 1 && lanes.taps == 3)
          return convolve_strip<Way, ToBytes<kVectors>, kVectors, 3>(lanes, target, channel);
      }
      convolve_strip<Way, ToBytes<kVectors>, kVectors, 0>(lanes, target, channel);
    });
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
