#include "kernels/moments.h"

#include "kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/moments.cpp"
#include <hwy/foreach_target.h>

#include "kernels/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ferrule::kernels::HWY_NAMESPACE {
namespace {

// Gives the first column that is left.
template <class D>
HWY_INLINE int64_t add_band(D tag, const float* x, int64_t rows, int64_t columns, int64_t first, double* sums,
                            double* squares) {
  constexpr int64_t kCount = hn::MaxLanes(D());
  for (; first + kCount <= columns; first += kCount) {
    auto sum = hn::LoadU(tag, sums + first);
    auto square = hn::LoadU(tag, squares + first);
    for (int64_t row = 0; row < rows; ++row) {
      const auto value = hn::PromoteTo(tag, hn::LoadU(hn::Rebind<float, D>(), x + row * columns + first));
      sum = hn::Add(sum, value);
      square = hn::MulAdd(value, value, square);
    }
    hn::StoreU(sum, tag, sums + first);
    hn::StoreU(square, tag, squares + first);
  }
  return first;
}

// A band of rows at a time, so that memory is read nearly in order.
void add_moments(const float* x, int64_t rows, int64_t columns, double* sums, double* squares) {
  constexpr int64_t kBand = 4;
  const auto add = [&](const float* band, int64_t height) FERRULE_INLINE {
    const int64_t done = add_band(hn::ScalableTag<double>(), band, height, columns, 0, sums, squares);
    add_band(hn::CappedTag<double, 1>(), band, height, columns, done, sums, squares);
  };
  int64_t row = 0;
  for (; row + kBand <= rows; row += kBand) add(x + row * columns, kBand);
  if (row < rows) add(x + row * columns, rows - row);
}

constexpr MomentsKernel kKernel = add_moments;

}  // namespace
}  // namespace ferrule::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ferrule::kernels {

MomentsKernel moments_kernel(Isa isa) {
  return FERRULE_TABLE_FOR(isa, kKernel);
}

}  // namespace ferrule::kernels
#endif
