#include "kernels/winograd.h"

#include "kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/winograd.cpp"
#include <hwy/foreach_target.h>

#include "kernels/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ferrule::kernels::HWY_NAMESPACE {
namespace {

// The three matrices of Lavin and Gray's "Fast Algorithms for Convolutional Neural Networks", for the points 0, ±near,
// ±far and infinity. Each is applied to the columns of a tile, and then to its rows. These points amplify rounding less
// than half as much as the paper's 1 and 2 do.
constexpr float kNear = 0.625F;
constexpr float kFar = 1.5F;
constexpr float kNearSquared = kNear * kNear;
constexpr float kFarSquared = kFar * kFar;

HWY_INLINE void spread_weights(const Vec (&g)[3], Vec (&out)[6]) {
  const auto evaluate = [&](float point, float other, Vec& at_plus, Vec& at_minus) FERRULE_INLINE {
    const Vec even = hn::MulAdd(g[2], splat(point * point), g[0]);
    const Vec divisor = splat(2 * point * point * (point * point - other * other));
    at_plus = hn::Div(hn::MulAdd(g[1], splat(point), even), divisor);
    at_minus = hn::Div(hn::NegMulAdd(g[1], splat(point), even), divisor);
  };
  out[0] = hn::Div(g[0], splat(kNearSquared * kFarSquared));
  evaluate(kNear, kFar, out[1], out[2]);
  evaluate(kFar, kNear, out[3], out[4]);
  out[5] = g[2];
}

HWY_INLINE void spread_input(const Vec (&d)[6], Vec (&out)[6]) {
  const Vec near_squared = splat(kNearSquared);
  const Vec far_squared = splat(kFarSquared);
  const Vec even_near = hn::NegMulAdd(far_squared, d[2], d[4]);
  const Vec odd_near = hn::NegMulAdd(far_squared, d[1], d[3]);
  const Vec even_far = hn::NegMulAdd(near_squared, d[2], d[4]);
  const Vec odd_far = hn::NegMulAdd(near_squared, d[1], d[3]);
  out[0] = hn::NegMulAdd(far_squared, hn::NegMulAdd(near_squared, d[0], d[2]), even_far);
  out[1] = hn::MulAdd(splat(kNear), odd_near, even_near);
  out[2] = hn::NegMulAdd(splat(kNear), odd_near, even_near);
  out[3] = hn::MulAdd(splat(kFar), odd_far, even_far);
  out[4] = hn::NegMulAdd(splat(kFar), odd_far, even_far);
  out[5] = hn::NegMulAdd(far_squared, odd_far, hn::NegMulAdd(near_squared, d[3], d[5]));
}

HWY_INLINE void gather_output(const Vec (&m)[6], Vec (&out)[4]) {
  const Vec even_near = hn::Add(m[1], m[2]);
  const Vec odd_near = hn::Mul(hn::Sub(m[1], m[2]), splat(kNear));
  const Vec even_far = hn::Add(m[3], m[4]);
  const Vec odd_far = hn::Sub(m[3], m[4]);
  out[0] = hn::Add(hn::Add(m[0], even_near), even_far);
  out[1] = hn::MulAdd(splat(kFar), odd_far, odd_near);
  out[2] = hn::MulAdd(splat(kFarSquared), even_far, hn::Mul(even_near, splat(kNearSquared)));
  out[3] = hn::MulAdd(splat(kFarSquared * kFar), odd_far, hn::MulAdd(splat(kNearSquared), odd_near, m[5]));
}

// Calls store(row, column, vector) with the transform of the kIn x kIn vectors that load(row, column) gives.
template <int kIn, int kOut, void (*kTransform)(const Vec (&)[kIn], Vec (&)[kOut]), class Load, class Store>
HWY_INLINE void transform_tile(const Load& load, const Store& store) {
  Vec halfway[kOut][kIn];
  Vec in[kIn];
  Vec out[kOut];
  for (int column = 0; column < kIn; ++column) {
    FERRULE_UNROLL for (int row = 0; row < kIn; ++row) in[row] = load(row, column);
    kTransform(in, out);
    FERRULE_UNROLL for (int row = 0; row < kOut; ++row) halfway[row][column] = out[row];
  }
  for (int row = 0; row < kOut; ++row) {
    kTransform(halfway[row], out);
    FERRULE_UNROLL for (int column = 0; column < kOut; ++column) store(row, column, out[column]);
  }
}

void transform_weights(const float* taps, int64_t count, float* points) {
  for_vectors(count, [&](int64_t i, auto access) FERRULE_INLINE {
    transform_tile<3, 6, spread_weights>(
        [&](int row, int column) FERRULE_INLINE { return access.load(taps + (row * 3 + column) * count + i); },
        [&](int row, int column, Vec v) FERRULE_INLINE { access.store(v, points + (row * 6 + column) * count + i); });
  });
}

bool transform_input(const float* const* pixels, int64_t channels, float* points, int64_t stride) {
  // Far above any feature, and low enough that no sum of products overflows.
  constexpr float kHuge = 0x1p60F;
  Vec magnitudes = zero();
  for_vectors(channels, [&](int64_t i, auto access) FERRULE_INLINE {
    transform_tile<6, 6, spread_input>([&](int row, int column)
                                           FERRULE_INLINE { return access.load(pixels[row * 6 + column] + i); },
                                       [&](int row, int column, Vec v) FERRULE_INLINE {
                                         access.store(v, points + (row * 6 + column) * stride + i);
                                         // Along either axis, each pixel enters one of the points 0, 1 and 5.
                                         if ((column < 2 || column == 5) && (row < 2 || row == 5))
                                           magnitudes = hn::Add(magnitudes, hn::Abs(v));
                                       });
  });
  return sum_of_lanes(magnitudes) < kHuge;
}

void transform_output(const float* points, int64_t stride, int64_t channels, const Target& tile,
                      const Epilogue& epilogue) {
  const Finisher finisher(epilogue, tile.data);
  const Target bounds = tile;
  for_vectors(channels, [&](int64_t i, auto access) FERRULE_INLINE {
    const Vec bias = finisher.start(i, access);
    transform_tile<6, 4, gather_output>(
        [&](int row, int column) FERRULE_INLINE { return access.load(points + (row * 6 + column) * stride + i); },
        [&](int row, int column, Vec v) FERRULE_INLINE {
          if (row >= bounds.rows || column >= bounds.columns) return;
          finisher.store(hn::Add(v, bias), row * bounds.row_stride + column * channels + i, access);
        });
  });
  epilogue.activate({tile.data, tile.row_stride, tile.rows, tile.columns * channels});
}

constexpr WinogradKernels kTable{transform_weights, transform_input, transform_output};

}  // namespace
}  // namespace ferrule::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ferrule::kernels {

const WinogradKernels& winograd_kernels(Isa isa) {
  return FERRULE_TABLE_FOR(isa, kTable);
}

}  // namespace ferrule::kernels
#endif
