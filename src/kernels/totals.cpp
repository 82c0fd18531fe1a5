#include "kernels/totals.h"

#include "base/parts.h"
#include "kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/totals.cpp"
#include <hwy/foreach_target.h>

#include "kernels/totals-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ferrule::kernels::HWY_NAMESPACE {
namespace {

template <Combine kCombine, Term kTerm, class T, class A>
struct LineTotals : Totaller<kCombine, kTerm, T, A> {
  using Base = Totaller<kCombine, kTerm, T, A>;
  using Base::combine;
  using Base::term;

  // Four rows a pass, so that the totals are seldom loaded and stored.
  static HWY_NOINLINE void columns(const T* x, int64_t rows, int64_t stride, int64_t count, A* totals) {
    FERRULE_INDEPENDENT for (int64_t i = 0; i < count; ++i) totals[i] = term(x[i]);
    int64_t row = 1;
    for (; row + 4 <= rows; row += 4) {
      const T* top = x + row * stride;
      FERRULE_INDEPENDENT for (int64_t i = 0; i < count; ++i) {
        totals[i] = combine(totals[i], combine(combine(term(top[i]), term(top[stride + i])),
                                               combine(term(top[2 * stride + i]), term(top[3 * stride + i]))));
      }
    }
    for (; row < rows; ++row) {
      FERRULE_INDEPENDENT for (int64_t i = 0; i < count; ++i) totals[i] = combine(totals[i], term(x[row * stride + i]));
    }
  }

  // Dense rows that would not fill vectors are taken kAbreast at a time, as one.
  static constexpr int64_t kAbreast = 64;
  static constexpr int64_t kNarrow = 16;

  static void narrow_columns(const T* x, int64_t rows, int64_t count, A* totals) {
    A wide[kAbreast * kNarrow];
    const int64_t width = kAbreast * count;
    columns(x, rows / kAbreast, width, width, wide);
    const T* rest = x + rows / kAbreast * width;
    for (int64_t i = 0; i < rows % kAbreast * count; ++i) wide[i] = combine(wide[i], term(rest[i]));
    LineTotals<kCombine, Term::Value, A, A>::columns(wide, kAbreast, count, count, totals);
  }

  static void run(const void* from, const LineGroups& lines, void* to) {
    const auto* x = static_cast<const T*>(from);
    auto* totals = static_cast<A*>(to);
    if (are_short(lines)) {
      return for_turned_lines(x, lines, kMostTurned, [&](const T* turned, int64_t width, int64_t first) FERRULE_INLINE {
        columns(turned, lines.length, width, width, totals + first);
      });
    }
    const auto [groups, group_stride, length, stride, count] = lines;
    for (int64_t group = 0; group < groups; ++group) {
      const T* first = x + group * group_stride;
      if (stride == 1) {
        totals[group] = Base::row(first, length);
      } else if (stride == count && count < kNarrow && length >= 2 * kAbreast) {
        narrow_columns(first, length, count, totals + group * count);
      } else {
        columns(first, length, stride, count, totals + group * count);
      }
    }
  }
};

// A loop for each step, since each then has no branches.
HWY_NOINLINE void finish_doubles(double* totals, int64_t count, const Finish& options) {
  const Finish finish = options;
  const auto divisor = static_cast<double>(finish.count);
  if (finish.count != 1 || finish.inside != 0) {
    for (int64_t i = 0; i < count; ++i) totals[i] = totals[i] / divisor + finish.inside;
  }
  if (finish.takes_root) {
    for (int64_t i = 0; i < count; ++i) totals[i] = std::sqrt(totals[i]) + finish.outside;
  }
  if (finish.takes_log) {
    for (int64_t i = 0; i < count; ++i) totals[i] = std::log(totals[i]);
  }
  if (finish.inverts) {
    for (int64_t i = 0; i < count; ++i) {
      const double inverse = 1 / totals[i];
      totals[i] = totals[i] == 0 ? finish.inverse_of_zero : inverse;
    }
  }
}

template <class T>
void finish_real(void* from, int64_t count, const Finish& finish, void* to) {
  auto* totals = static_cast<double*>(from);
  finish_doubles(totals, count, finish);
  FERRULE_INDEPENDENT for (int64_t i = 0; i < count; ++i) {
    if constexpr (kIsReal<T>) {
      static_cast<T*>(to)[i] = static_cast<T>(totals[i]);
    } else {
      static_cast<T*>(to)[i] = saturate_to<T>(totals[i]);
    }
  }
}

template <class T, class A>
void finish_mean(void* from, int64_t count, const Finish& finish, void* to) {
  for (int64_t i = 0; i < count; ++i) {
    const A total = static_cast<const A*>(from)[i];
    // Dividing 128 bits is slow.
    const auto narrow = static_cast<int64_t>(total);
    static_cast<T*>(to)[i] = static_cast<T>(narrow == total ? narrow / finish.count : total / finish.count);
  }
}

template <size_t kBytes>
void finish_as_is(void* from, int64_t count, const Finish& /*finish*/, void* to) {
  std::memcpy(to, from, static_cast<size_t>(count) * kBytes);
}

void finish_truth(void* from, int64_t count, const Finish& /*finish*/, void* to) {
  FERRULE_INDEPENDENT for (int64_t i = 0; i < count; ++i) {
    static_cast<std::uint8_t*>(to)[i] = static_cast<const std::uint8_t*>(from)[i] != 0 ? 1 : 0;
  }
}

template <Combine kCombine, Term kTerm, class T, class A, auto kFinish = finish_as_is<sizeof(T)>>
constexpr TotalKernels kKernels{sizeof(A), LineTotals<kCombine, kTerm, T, A>::run,
                                LineTotals<kCombine, Term::Value, A, A>::run, kFinish};

template <Combine kCombine>
struct Extreme {
  template <class T>
  static constexpr const TotalKernels* of = &kKernels<kCombine, Term::Value, T, T>;
};
template <Combine kCombine, Term kTerm>
struct InDoubles {
  template <class T>
  static constexpr const TotalKernels* of = &kKernels<kCombine, kTerm, T, double, finish_real<T>>;
};
template <Combine kCombine, Term kTerm>
struct Wrapped {
  template <class T, class U = std::conditional_t<kTerm == Term::Magnitude, T, Signless<T>>>
  static constexpr const TotalKernels* of = &kKernels<kCombine, kTerm, U, U>;
};
struct ExactMean {
  template <class T, class A = std::conditional_t<sizeof(T) == 4, int64_t, __int128>>
  static constexpr const TotalKernels* of = &kKernels<Combine::Add, Term::Value, T, A, finish_mean<T, A>>;
};

using WideIntegers = TypeList<std::int32_t, int64_t, std::uint32_t, std::uint64_t>;

template <Combine kCombine>
const TotalKernels* extreme(DType dtype) {
  if (dtype == DType::Bool) return &kKernels<kCombine, Term::Value, std::uint8_t, std::uint8_t, finish_truth>;
  return for_type<Extreme<kCombine>>(NumberTypes(), dtype);
}

template <Combine kCombine, Term kTerm>
const TotalKernels* arithmetic(DType dtype) {
  const TotalKernels* real = for_type<InDoubles<kCombine, kTerm>>(FloatTypes(), dtype);
  return real != nullptr ? real : for_type<Wrapped<kCombine, kTerm>>(WideIntegers(), dtype);
}

const TotalKernels* find_for_floats(Total total) {
  using enum Combine;
  switch (total) {
    case Total::Max: return Extreme<Max>::of<float>;
    case Total::Min: return Extreme<Min>::of<float>;
    case Total::Product: return InDoubles<Multiply, Term::Value>::of<float>;
    case Total::SumOfMagnitudes: return InDoubles<Add, Term::Magnitude>::of<float>;
    case Total::RealSumOfSquares:
    case Total::SumOfSquares: return InDoubles<Add, Term::Square>::of<float>;
    default: return InDoubles<Add, Term::Value>::of<float>;
  }
}

const TotalKernels* find(Total total, DType dtype) {
  if (dtype == DType::Float32) return find_for_floats(total);
  if (!has(BuildPart::AllTypes)) return nullptr;
  using enum Combine;
  constexpr TypeList<float, double, std::int32_t, int64_t> kSigned;
  switch (total) {
    case Total::Max: return extreme<Max>(dtype);
    case Total::Min: return extreme<Min>(dtype);
    case Total::Product: return arithmetic<Multiply, Term::Value>(dtype);
    case Total::RealSum: return for_type<InDoubles<Add, Term::Value>>(kSigned, dtype);
    case Total::RealSumOfSquares: return for_type<InDoubles<Add, Term::Square>>(kSigned, dtype);
    case Total::Sum: return arithmetic<Add, Term::Value>(dtype);
    case Total::SumOfMagnitudes: return arithmetic<Add, Term::Magnitude>(dtype);
    case Total::SumOfSquares: return arithmetic<Add, Term::Square>(dtype);
    case Total::Mean: break;
  }
  const TotalKernels* exact = for_type<ExactMean>(IndexTypes(), dtype);
  return exact != nullptr ? exact : find(Total::RealSum, dtype);
}

template <Combine kCombine, class T>
struct RunningTotals {
  using A = std::conditional_t<kIsReal<T>, double, T>;
  static HWY_INLINE A combine(A a, A b) { return Totaller<kCombine, Term::Value, T, A>::combine(a, b); }

  static HWY_INLINE void line(const T* x, int64_t length, int64_t step, T* y) {
    A total = kCombine == Combine::Add ? 0 : 1;
    int64_t i = 0;
    // The total waits for one addition in two. A product stays in order, since where it overflows depends on that.
    for (; kCombine == Combine::Add && i + 2 <= length; i += 2) {
      const A first = x[i * step];
      y[i * step] = static_cast<T>(combine(total, first));
      total = combine(total, combine(first, x[(i + 1) * step]));
      y[(i + 1) * step] = static_cast<T>(total);
    }
    for (; i < length; ++i) y[i * step] = static_cast<T>(total = combine(total, x[i * step]));
  }

  static HWY_INLINE void columns(const T* x, int64_t length, int64_t step, int64_t count, T* y) {
    A totals[kMostRunningColumns];
    for (int64_t i = 0; i < count; ++i) totals[i] = kCombine == Combine::Add ? 0 : 1;
    for (int64_t row = 0; row < length; ++row) {
      FERRULE_INDEPENDENT for (int64_t i = 0; i < count; ++i) {
        y[row * step + i] = static_cast<T>(totals[i] = combine(totals[i], x[row * step + i]));
      }
    }
  }

  // An exclusive total is the inclusive one, a place further on.
  static void run(const void* from, const LineGroups& lines, RunningOrder order, void* to) {
    const int64_t step = order.is_reversed ? -lines.stride : lines.stride;
    const int64_t length = lines.length - (order.is_exclusive ? 1 : 0);
    for (int64_t group = 0; group < lines.groups; ++group) {
      const int64_t start = group * lines.group_stride + (order.is_reversed ? (lines.length - 1) * lines.stride : 0);
      const T* x = static_cast<const T*>(from) + start;
      T* y = static_cast<T*>(to) + start;
      for (int64_t i = 0; order.is_exclusive && i < lines.columns; ++i) y[i] = kCombine == Combine::Add ? 0 : 1;
      if (length == 0) continue;
      if (order.is_exclusive) y += step;
      if (lines.columns >= 8) {
        columns(x, length, step, lines.columns, y);
      } else {
        for (int64_t i = 0; i < lines.columns; ++i) line(x + i, length, step, y + i);
      }
    }
  }
};

template <Combine kCombine>
struct Running {
  template <class T>
  static constexpr RunningKernel of = RunningTotals<kCombine, Signless<T>>::run;
};

RunningKernel find_running(Total total, DType dtype) {
  constexpr TypeList<float, double, std::int32_t, int64_t, std::uint32_t, std::uint64_t> kTypes;
  return total == Total::Sum ? for_type<Running<Combine::Add>>(kTypes, dtype)
                             : for_type<Running<Combine::Multiply>>(kTypes, dtype);
}

constexpr auto* kFind = find;
constexpr auto* kFindRunning = find_running;

}  // namespace
}  // namespace ferrule::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ferrule::kernels {

const TotalKernels* find_totals(Isa isa, Total total, DType dtype) {
  return FERRULE_TABLE_FOR(isa, kFind)(total, dtype);
}

RunningKernel find_running_totals(Isa isa, Total total, DType dtype) {
  return FERRULE_TABLE_FOR(isa, kFindRunning)(total, dtype);
}

}  // namespace ferrule::kernels
#endif
