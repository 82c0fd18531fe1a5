#include "kernels/pools.h"

#include "kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/pools.cpp"
#include <hwy/foreach_target.h>

#include "kernels/math-inl.h"
#include "kernels/window-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ferrule::kernels::HWY_NAMESPACE {
namespace {

void max_pool(const WindowRow& row) {
  float* output = row.output;
  const int64_t channels = row.channels;
  slide(
      row,
      [](int64_t /*channel*/, auto /*access*/)
          FERRULE_INLINE { return splat(-std::numeric_limits<float>::infinity()); },
      [](Vec peak, Vec input, int64_t /*tap*/, int64_t /*channel*/, auto /*access*/)
          FERRULE_INLINE { return larger(peak, input); },
      [&](int64_t x, int64_t channel, Vec peak, auto access)
          FERRULE_INLINE { access.store(peak, output + x * channels + channel); });
}

void sum_pool(const WindowRow& row, float row_scale, const float* column_scales) {
  float* output = row.output;
  const int64_t channels = row.channels;
  slide(
      row, [](int64_t /*channel*/, auto /*access*/) FERRULE_INLINE { return zero(); },
      [](Vec sum, Vec input, int64_t /*tap*/, int64_t /*channel*/, auto /*access*/)
          FERRULE_INLINE { return hn::Add(sum, input); },
      [&](int64_t x, int64_t channel, Vec sum, auto access) FERRULE_INLINE {
        access.store(hn::Mul(sum, splat(row_scale * column_scales[x])), output + x * channels + channel);
      });
}

void local_response(const float* x, int64_t channels, const LocalResponse& options, float* squares, float* y) {
  const int64_t size = options.size;
  map_vectors(x, channels, squares + (size - 1) / 2, [](Vec value) FERRULE_INLINE { return hn::Mul(value, value); });
  for_vectors(channels, [&](int64_t i, auto access) FERRULE_INLINE {
    Vec sum = zero();
    for (int64_t tap = 0; tap < size; ++tap) sum = hn::Add(sum, access.load(squares + i + tap));
    const Vec base = hn::MulAdd(sum, splat(options.factor), splat(options.bias));
    const Vec root = hn::Sqrt(base);
    const Vec divisor =
        options.power == 0.75F ? hn::Mul(root, hn::Sqrt(root)) : exp(hn::Mul(log(base), splat(options.power)));
    access.store(hn::Div(access.load(x + i), divisor), y + i);
  });
}

constexpr PoolKernels kTable{max_pool, sum_pool, local_response};

}  // namespace
}  // namespace ferrule::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ferrule::kernels {

const PoolKernels& pool_kernels(Isa isa) {
  return FERRULE_TABLE_FOR(isa, kTable);
}

}  // namespace ferrule::kernels
#endif
