#include "kernels/maps.h"

#include <bit>

#include "kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/maps.cpp"
#include <hwy/foreach_target.h>

#include "kernels/typed-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ferrule::kernels::HWY_NAMESPACE {
namespace {

// A short row takes a narrower vector, whose stores cross fewer cache lines.
template <class T, class D = hn::ScalableTag<T>>
void repeat(const void* x, int64_t count, int64_t times, void* y) {
  constexpr int64_t kCount = hn::MaxLanes(D());
  static_assert(kCount * kWidth<T> <= kSpreadSlack);
  if constexpr (kCount * kWidth<T> > 16) {
    if (2 * times <= kCount) return repeat<T, hn::Half<D>>(x, count, times, y);
  }
  T* row = static_cast<T*>(y);
  if (times <= kCount) {
    _Pragma("GCC unroll 4") for (int64_t i = 0; i < count; ++i)
        hn::StoreU(hn::Set(D(), bits_at<T>(x, i)), D(), row + i * times);
    return;
  }
  for (int64_t i = 0; i < count; ++i, row += times) {
    const auto copies = hn::Set(D(), bits_at<T>(x, i));
    for (int64_t at = 0; at < times; at += kCount) hn::StoreU(copies, D(), row + at);
  }
}

template <class T>
void gather(const void* x, const std::uint16_t* offsets, int64_t count, void* y) {
  _Pragma("GCC unroll 4") for (int64_t i = 0; i < count; ++i) static_cast<T*>(y)[i] = bits_at<T>(x, offsets[i]);
}

template <class T>
constexpr SpreadKernels kSpreadOf{repeat<T>, gather<T>};
constexpr SpreadKernels kSpread[] = {kSpreadOf<std::uint8_t>, kSpreadOf<std::uint16_t>, kSpreadOf<std::uint32_t>,
                                     kSpreadOf<std::uint64_t>};

}  // namespace
}  // namespace ferrule::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ferrule::kernels {

MapKernel find_map(Isa isa, Operation operation, DType from, DType to) {
  if (operation == Operation::Cast) return find_cast(isa, from, to);
  if (operation == Operation::RoundToOdd) return find_rounding_to_odd(isa);
  const MapKernel exact = find_arithmetic(isa, operation, from);
  return exact != nullptr ? exact : find_transcendental(isa, operation, from);
}

const SpreadKernels& spread_kernels(Isa isa, int64_t width) {
  return FERRULE_TABLE_FOR(isa, kSpread)[std::countr_zero(static_cast<std::uint64_t>(width))];
}

}  // namespace ferrule::kernels
#endif
