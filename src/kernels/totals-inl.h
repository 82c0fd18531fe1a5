// The total of one dense row, for any type and any way to combine.
#if defined(FERRULE_KERNELS_TOTALS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef FERRULE_KERNELS_TOTALS_INL_H
#undef FERRULE_KERNELS_TOTALS_INL_H
#else
#define FERRULE_KERNELS_TOTALS_INL_H
#endif

#include "kernels/totals.h"
#include "kernels/typed-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ferrule::kernels::HWY_NAMESPACE {

enum class Term { Value, Magnitude, Square };
enum class Combine { Add, Multiply, Max, Min };

// Shorter rows are not worth the work across a vector's lanes.
constexpr int64_t kShortRow = 16;

// Short lines are turned side by side, up to kMostTurned elements at a time, so that each gets a lane.
constexpr int64_t kMostTurned = 2048;

inline bool are_short(const LineGroups& lines) {
  const bool is_narrow = lines.stride == lines.columns && lines.columns < 8;
  return is_narrow && lines.length < (lines.stride == 1 ? kShortRow : 4 * kShortRow);
}

// With the length at hand, the compiler shuffles whole vectors.
template <int kLength, class T>
HWY_INLINE void turn_rows(const T* x, int64_t count, T* y) {
  FERRULE_INDEPENDENT for (int64_t line = 0; line < count; ++line) {
    FERRULE_UNROLL for (int i = 0; i < kLength; ++i) y[i * count + line] = x[line * kLength + i];
  }
}

// From [groups, length, columns] to [length, groups, columns].
template <class T>
HWY_NOINLINE void turn(const T* x, int64_t groups, int64_t length, int64_t columns, T* y) {
  if (columns == 1 && length == 2) return turn_rows<2>(x, groups, y);
  if (columns == 1 && length == 3) return turn_rows<3>(x, groups, y);
  if (columns == 1 && length == 4) return turn_rows<4>(x, groups, y);
  const int64_t step = length * columns;
  for (int64_t i = 0; i < length; ++i) {
    for (int64_t column = 0; column < columns; ++column) {
      const T* from = x + i * columns + column;
      T* to = y + i * groups * columns + column;
      _Pragma("GCC unroll 4") for (int64_t group = 0; group < groups; ++group) to[group * columns] = from[group * step];
    }
  }
}

// Calls body(turned, count, first) for `count` lines at a time, of which `first` is the number.
template <class T, class Body>
HWY_INLINE void for_turned_lines(const T* x, const LineGroups& lines, int64_t most_lines, const Body& body) {
  T turned[kMostTurned];
  int64_t step = HWY_MIN(kMostTurned / lines.length, most_lines) / lines.columns;
  if (step > 64) step -= step % 64;
  for (int64_t group = 0; group < lines.groups; group += step) {
    const int64_t groups = HWY_MIN(step, lines.groups - group);
    turn(x + group * lines.group_stride, groups, lines.length, lines.columns, turned);
    body(turned, groups * lines.columns, group * lines.columns);
  }
}

// Totals of type A, of elements of type T.
template <Combine kCombine, Term kTerm, class T, class A>
struct Totaller {
  static HWY_INLINE A term(T x) {
    const auto value = static_cast<A>(x);  // NOLINT(bugprone-signed-char-misuse): int8 is a number
    if constexpr (kTerm == Term::Magnitude) return magnitude_of(value);
    if constexpr (kTerm == Term::Square) return times(value, value);
    return value;
  }

  static HWY_INLINE A combine(A a, A b) {
    if constexpr ((sizeof(A) > sizeof(T) && kCombine == Combine::Add) || sizeof(A) > 8)
      return a + b;
    else if constexpr (kCombine == Combine::Add)
      return plus(a, b);
    else if constexpr (kCombine == Combine::Multiply)
      return times(a, b);
    else
      return kCombine == Combine::Max ? greater_of(a, b) : lesser_of(a, b);
  }

  // The count is at least kShortRow.
  static HWY_INLINE A row(const T* x, int64_t count) {
    if constexpr (kIsReal<T>) {
      return row_of_floats(x, count);
    } else if constexpr (kIsReal<A> || (sizeof(A) > 8 && sizeof(T) == 8)) {
      return sum_in_pieces(x, count);
    }
    A total = kCombine == Combine::Add ? 0 : kCombine == Combine::Multiply ? 1 : term(*x);
    for (int64_t i = 0; i < count; ++i) total = combine(total, term(x[i]));
    return total;
  }

 private:
  // For integers whose total is of a type that vectors do not add in any order, or at all.
  static HWY_INLINE A sum_in_pieces(const T* x, int64_t count) {
    constexpr int64_t kPiece = 256;
    A total = 0;
    for (int64_t first = 0; first < count; first += kPiece) {
      const int64_t size = HWY_MIN(kPiece, count - first);
      if constexpr (kIsReal<A>) {
        A terms[kPiece];
        for (int64_t i = 0; i < size; ++i) terms[i] = term(x[first + i]);
        for (int64_t i = size; i < kShortRow; ++i) terms[i] = 0;
        total += Totaller<kCombine, Term::Value, A, A>::row(terms, HWY_MAX(size, kShortRow));
      } else {
        int64_t high = 0;
        int64_t low = 0;
        for (int64_t i = 0; i < size; ++i) {
          high += x[first + i] >> 32;
          low += x[first + i] & 0xFFFFFFFF;
        }
        total += static_cast<A>(high) * (int64_t{1} << 32) + low;
      }
    }
    return total;
  }

  template <class D>
  static HWY_INLINE auto terms_at(D tag, const T* x) {
    hn::Vec<D> values;
    if constexpr (std::is_same_v<T, A>) {
      values = hn::LoadU(tag, x);
    } else {
      values = hn::PromoteTo(tag, hn::LoadU(hn::Rebind<T, D>(), x));
    }
    return kTerm == Term::Magnitude ? hn::Abs(values) : kTerm == Term::Square ? hn::Mul(values, values) : values;
  }

  template <class V>
  static HWY_INLINE V combine_vectors(V a, V b) {
    if constexpr (kCombine == Combine::Add) return hn::Add(a, b);
    if constexpr (kCombine == Combine::Multiply) return hn::Mul(a, b);
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
    // The instructions give their second operand where either is NaN.
    const V ordered = kCombine == Combine::Max ? hn::Max(b, a) : hn::Min(b, a);
#else
    const V ordered = hn::IfThenElse(kCombine == Combine::Max ? hn::Lt(a, b) : hn::Lt(b, a), b, a);
#endif
    return hn::IfThenElse(hn::IsNaN(b), b, ordered);
  }

  // Compilers do not reorder the arithmetic of floats. Four chains hide its latency.
  static HWY_INLINE A row_of_floats(const T* x, int64_t count) {
    const hn::ScalableTag<A> tag;
    constexpr int64_t kCount = hn::MaxLanes(tag);
    static_assert(kCount <= kShortRow);
    const auto neutral = hn::Set(tag, kCombine == Combine::Add ? 0 : kCombine == Combine::Multiply ? 1 : term(*x));
    // The last vector overlaps the others, so it counts only for the lanes that they leave.
    const auto is_repeated = hn::FirstN(tag, static_cast<size_t>(kCount - count % kCount));
    hn::Vec<decltype(tag)> chains[4] = {neutral, neutral, neutral,
                                        hn::IfThenElse(is_repeated, neutral, terms_at(tag, x + count - kCount))};
    int64_t i = 0;
    for (; i + 4 * kCount <= count; i += 4 * kCount) {
      FERRULE_UNROLL for (int chain = 0; chain < 4; ++chain) {
        chains[chain] = combine_vectors(chains[chain], terms_at(tag, x + i + chain * kCount));
      }
    }
    for (; i + kCount <= count; i += kCount) chains[0] = combine_vectors(chains[0], terms_at(tag, x + i));
    const auto all = combine_vectors(combine_vectors(chains[0], chains[1]), combine_vectors(chains[2], chains[3]));
    if constexpr (kCombine == Combine::Add) return hn::GetLane(hn::SumOfLanes(tag, all));
    if constexpr (kCombine == Combine::Multiply) {
      A lanes[kCount];
      hn::StoreU(all, tag, lanes);
      for (int64_t lane = 1; lane < kCount; ++lane) lanes[0] *= lanes[lane];
      return lanes[0];
    }
    if (!hn::AllFalse(tag, hn::IsNaN(all))) return std::numeric_limits<A>::quiet_NaN();
#if HWY_TARGET == HWY_EMU128
    // Highway's portable code starts from the largest finite number.
    A lanes[kCount];
    hn::StoreU(all, tag, lanes);
    for (int64_t lane = 1; lane < kCount; ++lane) lanes[0] = combine(lanes[0], lanes[lane]);
    return lanes[0];
#else
    return hn::GetLane(kCombine == Combine::Max ? hn::MaxOfLanes(tag, all) : hn::MinOfLanes(tag, all));
#endif
  }
};

}  // namespace ferrule::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
