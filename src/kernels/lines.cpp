#include "kernels/lines.h"

#include <algorithm>
#include <limits>

#include "base/checked.h"
#include "kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/lines.cpp"
#include <hwy/foreach_target.h>

#include "kernels/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ferrule::kernels::HWY_NAMESPACE {
namespace {

// Calls body.run<vectors>(tag, offset) on pieces that cover `count` elements, with the widest vectors that fit. The
// last piece may overlap the one before, so nothing needs a mask, and every lane is computed alike.
template <class T, class Body>
HWY_INLINE void cover(int64_t count, const Body& body) {
  const hn::ScalableTag<T> wide;
  const hn::CappedTag<T, 16 / sizeof(T)> narrow;
  constexpr auto kWide = static_cast<int64_t>(hn::MaxLanes(wide));
  constexpr auto kNarrow = static_cast<int64_t>(hn::MaxLanes(narrow));
  int64_t i = 0;
  if (count >= kWide) {
    for (; i + 4 * kWide <= count; i += 4 * kWide) body.template run<4>(wide, i);
    for (; i < count; i += kWide) body.template run<1>(wide, HWY_MIN(i, count - kWide));
  } else if (count >= kNarrow) {
    for (; i < count; i += kNarrow) body.template run<1>(narrow, HWY_MIN(i, count - kNarrow));
  } else {
    for (; i < count; ++i) body.template run<1>(hn::CappedTag<T, 1>(), i);
  }
}

// The taps of one output, or of a run of outputs that lie side by side as their inputs do.
template <class T, bool kSums>
struct Fold {
  const T* from;
  int64_t step;
  int64_t taps;
  T scale;
  T* to;

  template <class V>
  static HWY_INLINE V combine(V total, V term) {
    if constexpr (kSums) {
      return hn::Add(total, term);
    } else if constexpr (std::is_floating_point_v<T>) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
      // The instruction keeps its second operand where either is NaN.
      return hn::IfThenElse(hn::Eq(term, term), hn::Max(term, total), term);
#else
      return hn::IfThenElse(hn::Or(hn::Gt(term, total), hn::IsNaN(term)), term, total);
#endif
    } else {
      return hn::Max(total, term);
    }
  }

  template <int kVectors, class D>
  HWY_INLINE void run(D d, int64_t offset) const {
    // Adding up runs keeps a long sum from drifting.
    constexpr int64_t kRun = kSums ? 32 : INT64_MAX;
    constexpr auto kCount = static_cast<int64_t>(hn::MaxLanes(D()));
    hn::Vec<D> totals[kVectors];
    FERRULE_UNROLL for (auto& total : totals) total = hn::Zero(d);
    for (int64_t tap = 0; tap < taps;) {
      const int64_t last = tap + HWY_MIN(kRun, taps - tap);
      hn::Vec<D> parts[kVectors];
      FERRULE_UNROLL for (int v = 0; v < kVectors; ++v) parts[v] =
          hn::LoadU(d, from + tap * step + offset + v * kCount);
      while (++tap < last) {
        FERRULE_UNROLL for (int v = 0; v < kVectors; ++v) {
          parts[v] = combine(parts[v], hn::LoadU(d, from + tap * step + offset + v * kCount));
        }
      }
      FERRULE_UNROLL for (int v = 0; v < kVectors; ++v) totals[v] = kSums ? hn::Add(totals[v], parts[v]) : parts[v];
    }
    FERRULE_UNROLL for (int v = 0; v < kVectors; ++v) {
      if constexpr (kSums) totals[v] = hn::Mul(totals[v], hn::Set(d, scale));
      hn::StoreU(totals[v], d, to + offset + v * kCount);
    }
  }
};

// Windows of a few taps that lie inside the input, on rows of at least a vector. They need no other loop or test.
template <class T, bool kSums, int kTaps>
HWY_NOINLINE void fold_short(const T* from, int64_t step, int64_t from_stride, int64_t rows, int64_t length, T scale,
                             T* to) {
  const hn::ScalableTag<T> d;
  constexpr auto kCount = static_cast<int64_t>(hn::MaxLanes(d));
  const auto fold_at = [&](const T* source, T* target) FERRULE_INLINE {
    auto total = hn::LoadU(d, source);
    FERRULE_UNROLL for (int tap = 1; tap < kTaps; ++tap) total =
        Fold<T, kSums>::combine(total, hn::LoadU(d, source + tap * step));
    if constexpr (kSums) total = hn::Mul(total, hn::Set(d, scale));
    hn::StoreU(total, d, target);
  };
  for (int64_t row = 0; row < rows; ++row) {
    const T* source = from + row * from_stride;
    T* target = to + row * length;
    for (int64_t i = 0; i + kCount < length; i += kCount) fold_at(source + i, target + i);
    fold_at(source + length - kCount, target + length - kCount);
  }
}

template <class T, bool kSums>
void slide(const Lines& given, const LineWindow& given_window) {
  using Limits = std::numeric_limits<T>;
  constexpr T kOfNothing = kSums ? 0 : Limits::has_infinity ? -Limits::infinity() : Limits::lowest();
  const Lines lines = given;
  const LineWindow window = given_window;
  const int64_t span = (window.taps - 1) * window.dilation;
  // How many taps of the window at `start` lie before `position`.
  const auto taps_before = [&](int64_t start, int64_t position) {
    if (position <= start) return int64_t{0};
    if (position > start + span) return window.taps;
    return window.dilation == 1 ? position - start : ceil_divide(position - start, window.dilation);
  };
  const bool divides = window.counted_from < window.counted_to;
  const T whole_scale = kSums && divides ? 1 / static_cast<T>(window.taps) : 1;
  for (int64_t slab = 0; slab < lines.slabs; ++slab) {
    const T* from = static_cast<const T*>(lines.from) + slab * lines.input * lines.inner;
    for (int64_t out = lines.first, count = 1; out < lines.last; out += count) {
      T* to = static_cast<T*>(lines.to) + (slab * lines.output + out) * lines.inner;
      const int64_t start = out * window.stride - window.pad;
      const int64_t first = taps_before(start, 0);
      const int64_t taps = taps_before(start, lines.input) - first;
      const bool is_whole = taps == window.taps;
      const bool is_short =
          (taps == 2 || taps == 3) && lines.inner >= static_cast<int64_t>(hn::MaxLanes(hn::ScalableTag<T>()));
      const bool has_run = is_whole && (window.stride == 1 || is_short);
      count = has_run ? HWY_MIN(lines.last - out, (lines.input - span - start - 1) / window.stride + 1) : 1;
      if (taps <= 0) {
        std::fill_n(to, lines.inner, kOfNothing);
        continue;
      }
      T scale = whole_scale;
      if (kSums && divides && !is_whole) {
        scale = 1 / static_cast<T>(taps_before(start, window.counted_to) - taps_before(start, window.counted_from));
      }
      const int64_t step = taps > 1 ? window.dilation * lines.inner : 0;
      const T* source = from + (start + first * window.dilation) * lines.inner;
      if (is_short) {
        const int64_t rows = window.stride == 1 ? 1 : count;
        (taps == 2 ? fold_short<T, kSums, 2>
                   : fold_short<T, kSums, 3>)(source, step, rows > 1 ? window.stride * lines.inner : 0, rows,
                                              (rows == 1 ? count : 1) * lines.inner, scale, to);
      } else {
        cover<T>(count * lines.inner, Fold<T, kSums>{source, step, taps, scale, to});
      }
    }
  }
}

SlideKernel largest(DType dtype) {
  switch (dtype) {
    case DType::Float32: return slide<float, false>;
    case DType::Float64: return slide<double, false>;
    case DType::Int8: return slide<std::int8_t, false>;
    case DType::UInt8: return slide<std::uint8_t, false>;
    default: return slide<std::int64_t, false>;
  }
}

SlideKernel sum(DType dtype) {
  return dtype == DType::Float32 ? slide<float, true> : slide<double, true>;
}

enum class Mix { Sum, Largest, First };

// The entries of one output.
template <class T, Mix kMix>
struct Blend {
  const T* from;
  int64_t inner;
  const std::int32_t* positions;
  const float* weights;
  int64_t taps;
  T* to;

  template <int kVectors, class D>
  HWY_INLINE void run(D d, int64_t offset) const {
    constexpr auto kCount = static_cast<int64_t>(hn::MaxLanes(D()));
    hn::Vec<D> totals[kVectors];
    FERRULE_UNROLL for (int v = 0; v < kVectors; ++v) {
      totals[v] = hn::LoadU(d, from + positions[0] * inner + offset + v * kCount);
      if constexpr (kMix == Mix::Sum) totals[v] = hn::Mul(totals[v], hn::Set(d, weights[0]));
      if constexpr (kMix == Mix::Largest) totals[v] = hn::Set(d, -std::numeric_limits<T>::infinity());
    }
    if constexpr (kMix != Mix::First) {
      for (int64_t tap = kMix == Mix::Sum ? 1 : 0; tap < taps; ++tap) {
        const auto weight = hn::Set(d, weights[tap]);
        FERRULE_UNROLL for (int v = 0; v < kVectors; ++v) {
          const auto values = hn::LoadU(d, from + positions[tap] * inner + offset + v * kCount);
          const auto term = hn::Mul(values, weight);
          totals[v] = kMix == Mix::Sum ? hn::MulAdd(values, weight, totals[v])
                                       : hn::IfThenElse(hn::Gt(term, totals[v]), term, totals[v]);
        }
      }
    }
    FERRULE_UNROLL for (int v = 0; v < kVectors; ++v) hn::StoreU(totals[v], d, to + offset + v * kCount);
  }
};

template <class T, Mix kMix>
HWY_INLINE void blend_lines(const Lines lines, const TapLists lists, int64_t inner) {
  for (int64_t slab = 0; slab < lines.slabs; ++slab) {
    const T* from = static_cast<const T*>(lines.from) + slab * lines.input * inner;
    for (int64_t out = lines.first; out < lines.last; ++out) {
      T* to = static_cast<T*>(lines.to) + (slab * lines.output + out) * inner;
      const int64_t first = lists.starts[out];
      const int64_t taps = lists.starts[out + 1] - first;
      if (kMix != Mix::First && taps == 0) {
        std::fill_n(to, inner, static_cast<T>(lists.empty));
      } else {
        cover<T>(inner, Blend<T, kMix>{from, inner, lists.positions + first, lists.weights + first, taps, to});
      }
    }
  }
}

// Single elements get loops of their own, which have no choice of vectors to make for each.
template <class T, Mix kMix>
void blend(const Lines& lines, const TapLists& lists) {
  lines.inner == 1 ? blend_lines<T, kMix>(lines, lists, 1) : blend_lines<T, kMix>(lines, lists, lines.inner);
}

struct Rank {
  const float* x;
  std::uint32_t first;
  int64_t* keys;

  template <int kVectors, class D>
  HWY_INLINE void run(D d, int64_t offset) const {
    const hn::RebindToSigned<D> words;
    FERRULE_UNROLL for (int v = 0; v < kVectors; ++v, offset += hn::MaxLanes(d)) {
      // Adding zero makes the two zeros one.
      const auto values = hn::Add(hn::LoadU(d, x + offset), hn::Zero(d));
      const auto bits = hn::BitCast(words, values);
      const auto top = hn::Set(words, INT32_MAX);
      const auto order = hn::IfThenElse(hn::RebindMask(words, hn::IsNaN(values)), top,
                                        hn::Xor(bits, hn::And(hn::ShiftRight<31>(bits), top)));
      const auto place = hn::Not(hn::Iota(words, static_cast<std::int32_t>(first + offset)));
      hn::StoreInterleaved2(place, order, words, reinterpret_cast<std::int32_t*>(keys + offset));
    }
  }
};

void rank(const float* x, int64_t count, std::uint32_t first, int64_t* keys) {
  cover<float>(count, Rank{x, first, keys});
}

constexpr LineKernels kTable{
    largest, sum, blend<float, Mix::Sum>, blend<float, Mix::Largest>, blend<std::uint8_t, Mix::First>, rank};

}  // namespace
}  // namespace ferrule::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ferrule::kernels {

const LineKernels& line_kernels(Isa isa) {
  return FERRULE_TABLE_FOR(isa, kTable);
}

}  // namespace ferrule::kernels
#endif
