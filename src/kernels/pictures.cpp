#include "kernels/pictures.h"

#include "kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/pictures.cpp"
#include <hwy/foreach_target.h>

#include "kernels/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ferrule::kernels::HWY_NAMESPACE {
namespace {

template <class Byte>
using Bytes = hn::Rebind<Byte, Floats>;
using Words = hn::Rebind<std::int32_t, Floats>;

template <class Byte>
HWY_INLINE Vec load_bytes(const Byte* from, Whole /*access*/) {
  return hn::ConvertTo(Floats(), hn::PromoteTo(Words(), hn::LoadU(Bytes<Byte>(), from)));
}

template <class Byte>
HWY_INLINE Vec load_bytes(const Byte* from, Partial access) {
  Byte lanes[kLanes] = {};
  std::memcpy(lanes, from, static_cast<size_t>(access.count));
  return load_bytes(lanes, Whole());
}

void blend_bytes(const std::uint8_t* x, const int64_t* offsets, const float* weights, int64_t taps, int64_t columns,
                 float* y) {
  // Eight sums hide the latency of a multiply-add, and share each weight and offset.
  constexpr int kSums = 8;
  int64_t first = 0;
  for (; first + kSums * kLanes <= columns; first += kSums * kLanes) {
    Vec sums[kSums];
    FERRULE_UNROLL for (int i = 0; i < kSums; ++i) sums[i] = zero();
    for (int64_t tap = 0; tap < taps; ++tap) {
      const std::uint8_t* row = x + offsets[tap] + first;
      const Vec weight = splat(weights[tap]);
      FERRULE_UNROLL for (int i = 0; i < kSums; ++i) {
        sums[i] = hn::MulAdd(load_bytes(row + i * kLanes, Whole()), weight, sums[i]);
      }
    }
    FERRULE_UNROLL for (int i = 0; i < kSums; ++i) Whole().store(sums[i], y + first + i * kLanes);
  }
  for_vectors(columns - first, [&](int64_t i, auto access) FERRULE_INLINE {
    Vec sum = zero();
    for (int64_t tap = 0; tap < taps; ++tap) {
      sum = hn::MulAdd(load_bytes(x + offsets[tap] + first + i, access), splat(weights[tap]), sum);
    }
    access.store(sum, y + first + i);
  });
}

// Lanes past a pixel's last channel spill into the next pixel, which then writes over them.
void blend_pixels(const float* x, int64_t x_stride, const PixelTaps& taps, int64_t channels, float* y,
                  int64_t y_stride) {
  const hn::CappedTag<float, kPixelSlack + 1> pixel;
  constexpr auto kStep = static_cast<int64_t>(hn::MaxLanes(pixel));
  for (int64_t out = 0; out < taps.outputs; ++out) {
    const int64_t* offsets = taps.offsets + out * taps.stride;
    const float* weights = taps.weights + out * taps.stride;
    for (int64_t channel = 0; channel < channels; channel += kStep) {
      decltype(hn::Zero(pixel)) sums[kBandRows];
      FERRULE_UNROLL for (int row = 0; row < kBandRows; ++row) sums[row] = hn::Zero(pixel);
      for (int64_t tap = 0; tap < taps.counts[out]; ++tap) {
        const float* from = x + offsets[tap] + channel;
        const auto weight = hn::Set(pixel, weights[tap]);
        FERRULE_UNROLL for (int row = 0; row < kBandRows; ++row) {
          sums[row] = hn::MulAdd(hn::LoadU(pixel, from + row * x_stride), weight, sums[row]);
        }
      }
      float* to = y + out * channels + channel;
      FERRULE_UNROLL for (int row = 0; row < kBandRows; ++row) hn::StoreU(sums[row], pixel, to + row * y_stride);
    }
  }
}

template <class Byte>
void widen(const Byte* x, int64_t count, float* y) {
  for_vectors(count, [&](int64_t i, auto access) FERRULE_INLINE { access.store(load_bytes(x + i, access), y + i); });
}

template <class Byte>
void narrow(const float* x, int64_t count, bool halves_go_up, Byte* y) {
  for_vectors(count, [&](int64_t i, auto access) FERRULE_INLINE {
    const Vec values = access.load(x + i);
    const auto words = hn::ConvertTo(Words(), halves_go_up ? hn::Add(values, splat(0.5F)) : hn::Round(values));
    Byte lanes[kLanes];
    hn::StoreU(hn::DemoteTo(Bytes<Byte>(), words), Bytes<Byte>(), lanes);
    std::memcpy(y + i, lanes, static_cast<size_t>(access.count));
  });
}

void narrow_signed(const float* x, int64_t count, std::int8_t* y) {
  narrow(x, count, false, y);
}

constexpr PictureKernels kTable{blend_bytes,          blend_pixels,       widen<std::uint8_t>,
                                narrow<std::uint8_t>, widen<std::int8_t>, narrow_signed};

}  // namespace
}  // namespace ferrule::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ferrule::kernels {

const PictureKernels& picture_kernels(Isa isa) {
  return FERRULE_TABLE_FOR(isa, kTable);
}

}  // namespace ferrule::kernels
#endif
