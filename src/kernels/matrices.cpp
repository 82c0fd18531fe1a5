#include "kernels/matrices.h"

#include <numeric>

#include "kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/matrices.cpp"
#include <hwy/foreach_target.h>

#include "kernels/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ferrule::kernels::HWY_NAMESPACE {
namespace {

template <class T>
struct Matrices {
  using D = hn::ScalableTag<T>;
  using V = hn::Vec<D>;
  static constexpr int64_t kCount = hn::MaxLanes(D());
  static constexpr int64_t kWidth = kPanelVectors * kCount;

  static HWY_INLINE V multiply_add(V a, V b, V sum) {
    if constexpr (std::is_floating_point_v<T>) {
      return hn::MulAdd(a, b, sum);
    } else if constexpr (sizeof(T) == 4) {
      return hn::Add(hn::Mul(a, b), sum);
    } else {
      // Older versions of Highway do not multiply 64-bit integers. The compiler makes vector code of this.
      T left[kCount];
      T right[kCount];
      hn::StoreU(a, D(), left);
      hn::StoreU(b, D(), right);
      for (int64_t lane = 0; lane < kCount; ++lane) left[lane] *= right[lane];
      return hn::Add(hn::LoadU(D(), left), sum);
    }
  }

  // As Partial does for floats.
  static HWY_INLINE V load_first(const T* from, int64_t count) {
    if (count == kCount) return hn::LoadU(D(), from);
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
    return hn::MaskedLoad(hn::FirstN(D(), static_cast<size_t>(count)), D(), from);
#else
    T lanes[kCount] = {};
    std::memcpy(lanes, from, static_cast<size_t>(count) * sizeof(T));
    return hn::LoadU(D(), lanes);
#endif
  }

  static HWY_INLINE void store_first(V values, T* to, int64_t count) {
    if (count == kCount) return hn::StoreU(values, D(), to);
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
    hn::BlendedStore(values, hn::FirstN(D(), static_cast<size_t>(count)), D(), to);
#else
    T lanes[kCount];
    hn::StoreU(values, D(), lanes);
    std::memcpy(to, lanes, static_cast<size_t>(count) * sizeof(T));
#endif
  }

  // One block of depth and one panel of columns.
  struct Strip {
    const T* a;
    int64_t a_row_stride;
    int64_t a_step;
    const T* b;
    const int64_t* b_rows;
    int64_t depth;
    T* c;
    int64_t c_stride;
    int64_t last_lanes;
    const T* bias;
    bool accumulates;
  };

  template <int kRows, int kVectors>
  static HWY_INLINE void run_tile(const Strip& strip, int64_t first) {
    V sums[kRows][kVectors];
    const T* a[kRows];
    FERRULE_UNROLL for (int r = 0; r < kRows; ++r) {
      a[r] = strip.a + (first + r) * strip.a_row_stride;
      FERRULE_UNROLL for (int v = 0; v < kVectors; ++v) {
        sums[r][v] = hn::Zero(D());
        if (kRows > 1 && kVectors > 1) __builtin_prefetch(strip.c + (first + r) * strip.c_stride + v * kCount, 1);
      }
    }
    const int64_t* b_row = strip.b_rows;
    const int64_t* const end = b_row + strip.depth;
    int64_t k = 0;
    do {
      V factors[kVectors];
      FERRULE_UNROLL for (int v = 0; v < kVectors; ++v) factors[v] = hn::LoadU(D(), strip.b + *b_row + v * kCount);
      FERRULE_UNROLL for (int r = 0; r < kRows; ++r) {
        const V value = hn::Set(D(), a[r][k]);
        FERRULE_UNROLL for (int v = 0; v < kVectors; ++v) sums[r][v] = multiply_add(value, factors[v], sums[r][v]);
      }
      k += strip.a_step;
    } while (++b_row < end);

    const Strip done = strip;
    FERRULE_UNROLL for (int r = 0; r < kRows; ++r) {
      T* c = done.c + (first + r) * done.c_stride;
      const V bias = done.bias != nullptr ? hn::Set(D(), done.bias[first + r]) : hn::Zero(D());
      FERRULE_UNROLL for (int v = 0; v < kVectors; ++v) {
        const int64_t lanes = v + 1 < kVectors ? kCount : done.last_lanes;
        const V before = done.accumulates ? load_first(c + v * kCount, lanes) : bias;
        store_first(hn::Add(sums[r][v], before), c + v * kCount, lanes);
      }
    }
  }

  template <int kRows, int kVectors>
  static HWY_NOINLINE void run_tiles(const Strip& strip, int64_t first, int64_t last) {
    for (; first + kRows <= last; first += kRows) run_tile<kRows, kVectors>(strip, first);
  }

  template <int kVectors = kPanelVectors>
  static HWY_INLINE void run_strip(const Strip& strip, int64_t rows, int64_t width) {
    if constexpr (kVectors > 1) {
      if (width <= (kVectors - 1) * kCount) return run_strip<kVectors - 1>(strip, rows, width);
    }
    const int64_t tall = rows / kTileRows * kTileRows;
    const int64_t rest = rows - tall;
    if (tall > 0) run_tiles<kTileRows, kVectors>(strip, 0, tall);
    if (rest > 1) run_tiles<2, kVectors>(strip, tall, rows);
    if (rest % 2 != 0) run_tiles<1, kVectors>(strip, rows - 1, rows);
  }

  static void pack(const StridedProduct& product, const T* b, const int64_t* b_rows, int64_t depth, int64_t width,
                   T* panel) {
    const int64_t whole = (width - 1) / kCount * kCount;
    if (product.b.column_stride == 1 || width == 1) {
      for (int64_t k = 0; k < depth; ++k, panel += kWidth) {
        const T* row = b + b_rows[k];
        for (int64_t i = 0; i < whole; i += kCount) hn::StoreU(hn::LoadU(D(), row + i), D(), panel + i);
        hn::StoreU(load_first(row + whole, width - whole), D(), panel + whole);
      }
      return;
    }
    for (int64_t k = 0; k < depth; ++k) hn::StoreU(hn::Zero(D()), D(), panel + k * kWidth + whole);
    product.copy(b, panel, {depth, width, product.b.row_stride, product.b.column_stride, kWidth, 1});
  }

  // A few rows read b where it lies. For more, each panel is first copied to the stack.
  static void multiply_block(const StridedProduct& product, int64_t top, int64_t rows, int64_t left, int64_t right) {
    HWY_ALIGN T panel[StridedProduct::kDeepestPanel * kWidth];
    int64_t spaced_rows[StridedProduct::kDeepestPanel];
    int64_t panel_rows[StridedProduct::kDeepestPanel];
    const bool has_list = product.b_rows != nullptr;
    const int64_t column_stride = product.columns > 1 ? product.b.column_stride : 1;
    const bool packs = rows > (has_list ? 4 : 1) * kTileRows || column_stride != 1;
    for (int64_t k = 0; (packs || !has_list) && k < HWY_MIN(product.depth, product.block_depth); ++k) {
      spaced_rows[k] = k * product.b.row_stride;
      panel_rows[k] = k * kWidth;
    }
    Strip strip{.a_row_stride = product.a.row_stride, .a_step = product.a.column_stride, .c_stride = product.c_stride};
    if (product.row_bias != nullptr) strip.bias = static_cast<const T*>(product.row_bias) + top;
    for (int64_t k = 0; k < product.depth; k += product.block_depth) {
      strip.a = static_cast<const T*>(product.a.data) + top * strip.a_row_stride + k * strip.a_step;
      strip.depth = HWY_MIN(product.block_depth, product.depth - k);
      strip.accumulates = k > 0;
      const T* b = static_cast<const T*>(product.b.data) + (has_list ? 0 : k * product.b.row_stride);
      for (int64_t column = left; column < right; column += kWidth) {
        const int64_t width = HWY_MIN(kWidth, right - column);
        strip.b = b + column * column_stride;
        strip.b_rows = has_list ? product.b_rows + k : spaced_rows;
        strip.c = static_cast<T*>(product.c) + top * product.c_stride + column;
        strip.last_lanes = (width - 1) % kCount + 1;
        if (packs || (!has_list && strip.last_lanes < kCount)) {
          pack(product, strip.b, strip.b_rows, strip.depth, width, panel);
          strip.b = panel;
          strip.b_rows = panel_rows;
        }
        run_strip(strip, rows, width);
      }
    }
  }

  // A block of the result, and the rows of a for one block of depth, stay in the second-level cache.
  static void multiply(const StridedProduct& product) {
    constexpr int64_t kBlockRows = 288;
    const int64_t block_columns = product.rows > kTileRows ? 1024 / int64_t{sizeof(T)} : 4096;
    for (int64_t top = 0; top < product.rows; top += kBlockRows) {
      for (int64_t left = 0; left < product.columns; left += block_columns) {
        multiply_block(product, top, HWY_MIN(kBlockRows, product.rows - top), left,
                       HWY_MIN(left + block_columns, product.columns));
      }
    }
  }

  // Integers must wrap, but AVX-512's SumOfLanes adds them as signed numbers, whose overflow is undefined.
  static HWY_INLINE T total_of(V vector) {
    if constexpr (std::is_integral_v<T>) {
      T lanes[kCount];
      hn::StoreU(vector, D(), lanes);
      return std::accumulate(lanes, lanes + kCount, T{0});
    } else {
      return hn::GetLane(hn::SumOfLanes(D(), vector));
    }
  }

  // The products of kLines lines, `stride` apart, with one other.
  template <int kLines>
  static HWY_INLINE void dots(const T* lines, int64_t stride, const T* other, int64_t depth, T* to, int64_t to_stride) {
    // Adding up runs keeps a long sum of floats from drifting.
    constexpr int64_t kRun = 128 * kCount;
    V totals[kLines];
    FERRULE_UNROLL for (V& total : totals) total = hn::Zero(D());
    for (int64_t first = 0; first < depth; first += kRun) {
      V sums[kLines];
      FERRULE_UNROLL for (V& sum : sums) sum = hn::Zero(D());
      const auto add_step = [&](int64_t k, int64_t lanes) FERRULE_INLINE {
        const V factors = load_first(other + k, lanes);
        FERRULE_UNROLL for (int i = 0; i < kLines; ++i) {
          sums[i] = multiply_add(load_first(lines + i * stride + k, lanes), factors, sums[i]);
        }
      };
      const int64_t last = HWY_MIN(first + kRun, depth);
      int64_t k = first;
      for (; k + kCount <= last; k += kCount) add_step(k, kCount);
      if (k < last) add_step(k, last - k);
      FERRULE_UNROLL for (int i = 0; i < kLines; ++i) totals[i] = hn::Add(totals[i], sums[i]);
    }
    FERRULE_UNROLL for (int i = 0; i < kLines; ++i) to[i * to_stride] = total_of(totals[i]);
  }

  static void multiply_by_dots(const StridedProduct& product) {
    struct Side {
      const T* data;
      int64_t count;
      int64_t stride;
      int64_t c_stride;
    };
    const Side a{static_cast<const T*>(product.a.data), product.rows, product.a.row_stride, product.c_stride};
    const Side b{static_cast<const T*>(product.b.data), product.columns, product.b.column_stride, 1};
    const Side& many = a.count > b.count ? a : b;
    const Side& few = a.count > b.count ? b : a;
    for (int64_t line = 0, count = 0; line < many.count; line += count) {
      count = many.count - line >= 4 ? 4 : 1;
      for (int64_t other = 0; other < few.count; ++other) {
        const T* lines = many.data + line * many.stride;
        T* to = static_cast<T*>(product.c) + line * many.c_stride + other * few.c_stride;
        if (count == 4) dots<4>(lines, many.stride, few.data + other * few.stride, product.depth, to, many.c_stride);
        if (count == 1) dots<1>(lines, many.stride, few.data + other * few.stride, product.depth, to, many.c_stride);
      }
    }
  }

  static void add(const void* from, void* to, const Plane& given) {
    const Plane plane = given.columns == 1 && given.from_row == 1 ? Plane{1, given.rows, 0, 1, 0, given.to_row} : given;
    for (int64_t row = 0; row < plane.rows; ++row) {
      const T* source = static_cast<const T*>(from) + row * plane.from_row;
      T* target = static_cast<T*>(to) + row * plane.to_row;
      int64_t i = 0;
      for (; plane.to_column == 1 && i < plane.columns; i += kCount) {
        const int64_t lanes = HWY_MIN(kCount, plane.columns - i);
        store_first(hn::Add(load_first(target + i, lanes), load_first(source + i, lanes)), target + i, lanes);
      }
      for (; kCount > 1 && plane.to_column == 2 && i + kCount < plane.columns; i += kCount) {
        V even;
        V odd;
        hn::LoadInterleaved2(D(), target + 2 * i, even, odd);
        hn::StoreInterleaved2(hn::Add(even, hn::LoadU(D(), source + i)), odd, D(), target + 2 * i);
      }
      _Pragma("GCC unroll 4") for (; i < plane.columns; ++i) target[i * plane.to_column] += source[i];
    }
  }
};

template <class T>
constexpr MatrixKernels kKernels{Matrices<T>::multiply, Matrices<T>::multiply_by_dots, Matrices<T>::add};

constexpr MatrixKernels kTable[] = {kKernels<float>, kKernels<double>, kKernels<std::uint32_t>,
                                    kKernels<std::uint64_t>};

}  // namespace
}  // namespace ferrule::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ferrule::kernels {

const MatrixKernels* matrix_kernels(Isa isa, DType dtype) {
  const MatrixKernels* table = FERRULE_TABLE_FOR(isa, kTable);
  // Unsigned sums have the same bits as signed ones.
  switch (dtype) {
    case DType::Float32: return table;
    case DType::Float64: return table + 1;
    case DType::Int32:
    case DType::UInt32: return table + 2;
    case DType::Int64:
    case DType::UInt64: return table + 3;
    default: return nullptr;
  }
}

}  // namespace ferrule::kernels
#endif
