#include "kernels/pools.h"

#include "base/checked.h"
#include "kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/pools.cpp"
#include <hwy/foreach_target.h>

#include "kernels/fold-inl.h"
#include "kernels/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ferrule::kernels::HWY_NAMESPACE {
namespace {

struct Peak {
  Vec value;

  HWY_INLINE Peak() : value(splat(-kInfinity)) {}
  HWY_INLINE void add(Vec term) { value = larger(value, term); }
  HWY_INLINE Vec result() const { return value; }
};

struct Sum {
  Vec value;

  HWY_INLINE Sum() : value(zero()) {}
  HWY_INLINE void add(Vec term) { value = hn::Add(value, term); }
  HWY_INLINE Vec result() const { return value; }
};

// Adds short runs of terms plainly, and the runs to each other with Kahan's compensation, so that it does not drift.
struct LongSum {
  static constexpr int kRun = 32;
  Vec total;
  Vec excess;  // what rounding has added to the total
  Vec run;
  int count = 0;

  HWY_INLINE LongSum() : total(zero()), excess(zero()), run(zero()) {}
  HWY_INLINE void add(Vec term) {
    run = hn::Add(run, term);
    if (++count < kRun) return;
    const Vec corrected = hn::Sub(run, excess);
    const Vec next = hn::Add(total, corrected);
    // An infinite total has no rounding error, and would otherwise become NaN.
    excess = hn::IfThenElseZero(hn::IsFinite(next), hn::Sub(hn::Sub(next, total), corrected));
    total = next;
    run = zero();
    count = 0;
  }
  HWY_INLINE Vec result() const { return hn::Add(total, hn::Sub(run, excess)); }
};

// Stores finish(x, value), where the value is accumulated from the taps that lie inside the image.
template <class Accumulator, class Finish>
HWY_INLINE void slide(const WindowRow row, const Finish& finish) {
  for (int64_t x = 0; x < row.output_width; ++x) {
    const int64_t left = x * row.stride - row.pad;
    const int64_t first = left >= 0 ? 0 : ceil_divide(-left, row.dilation);
    const bool is_inside = left + (row.window_width - 1) * row.dilation < row.input_width;
    const int64_t last = is_inside ? row.window_width : ceil_divide(row.input_width - left, row.dilation);
    for_vectors(row.channels, [&](int64_t channel, auto access) FERRULE_INLINE {
      Accumulator accumulator;
      for (int64_t y = 0; y < row.window_rows; ++y) {
        const float* line = row.line(y) + channel;
        for (int64_t tap = first; tap < last; ++tap) {
          accumulator.add(access.load(line + (left + tap * row.dilation) * row.channels));
        }
      }
      access.store(finish(x, accumulator.result()), row.output + x * row.channels + channel);
    });
  }
}

void max_pool(const WindowRow& row) {
  slide<Peak>(row, [](int64_t /*x*/, Vec peak) FERRULE_INLINE { return peak; });
}

void sum_pool(const WindowRow& row, float row_scale, const float* column_scales) {
  // So many terms of one size lose at most 1.5e-5 of their sum.
  constexpr int64_t kMostPlainTerms = 512;
  const auto scaled = [&](int64_t x, Vec sum)
                          FERRULE_INLINE { return hn::Mul(sum, splat(row_scale * column_scales[x])); };
  if (row.window_rows * HWY_MIN(row.window_width, row.input_width) <= kMostPlainTerms) return slide<Sum>(row, scaled);
  slide<LongSum>(row, scaled);
}

// For a pixel whose squares overflow float. `padded` holds the values themselves here.
HWY_NOINLINE void local_response_in_doubles(const float* x, int64_t channels, const LocalResponse& options,
                                            float* padded, float* y) {
  std::memcpy(padded + (options.size - 1) / 2, x, static_cast<size_t>(channels) * sizeof(float));
  for (int64_t i = 0; i < channels; ++i) {
    double sum = 0;
    for (int64_t tap = 0; tap < options.size; ++tap) sum += double{padded[i + tap]} * padded[i + tap];
    y[i] = static_cast<float>(x[i] * __builtin_pow(options.bias + options.factor * sum, -options.power));
  }
}

void local_response(const float* x, int64_t channels, const LocalResponse& options, float* squares, float* y) {
  const int64_t size = options.size;
  map_vectors(x, channels, squares + (size - 1) / 2, [](Vec value) FERRULE_INLINE { return hn::Mul(value, value); });
  const float total =
      sum_of(channels + size - 1, [&](int64_t i, auto access) FERRULE_INLINE { return access.load(squares + i); });
  if (!__builtin_isfinite(total * options.factor)) return local_response_in_doubles(x, channels, options, squares, y);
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
