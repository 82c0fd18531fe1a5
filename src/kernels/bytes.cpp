#include "kernels/bytes.h"

#include <limits>

#include "kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/bytes.cpp"
#include <hwy/foreach_target.h>

#include "kernels/bytes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ferrule::kernels::HWY_NAMESPACE {
namespace {

// y = QuantizeLinear(real(offset, access)) for each vector of an array.
template <class Real>
HWY_INLINE void round_all(int64_t count, const ByteRounding& to, std::uint8_t* y, const Real& real) {
  constexpr int64_t kTogether = kNarrowedVectors * kLanes;
  const Narrower narrower(to);
  const Vec scale = splat(to.scale);
  int64_t first = 0;
  for (; first + kTogether <= count; first += kTogether) {
    Vec steps[kNarrowedVectors];
    FERRULE_UNROLL for (int v = 0; v < kNarrowedVectors; ++v) steps[v] =
        hn::Div(real(first + v * kLanes, Whole()), scale);
    narrower.store(steps, y + first, kTogether);
  }
  for_vectors(count - first, [&](int64_t i, auto access) FERRULE_INLINE {
    const Vec steps[] = {hn::Div(real(first + i, access), scale)};
    narrower.store(steps, y + first + i, access.count);
  });
}

void quantize(const float* x, int64_t count, ByteScale scale, std::uint8_t* y) {
  round_all(count, {scale}, y, [&](int64_t i, auto access) FERRULE_INLINE { return access.load(x + i); });
}

// Calls body(offset, access, scales, zero_points) for each vector.
template <class T, class Body>
HWY_INLINE void with_terms(int64_t count, const LinearTerms& terms, const Body& body) {
  const auto* zero_points = static_cast<const T*>(terms.zero_points);
  const float* scales = terms.scales;
  if (terms.is_single) {
    const Vec scale = splat(*scales);
    const IntegerVec zero_point = hn::Set(Integers(), zero_points != nullptr ? *zero_points : 0);
    return for_vectors(count, [&](int64_t i, auto access) FERRULE_INLINE { body(i, access, scale, zero_point); });
  }
  for_vectors(count, [&](int64_t i, auto access) FERRULE_INLINE {
    body(i, access, access.load(scales + i),
         zero_points != nullptr ? load_widened(zero_points + i, access.count) : hn::Zero(Integers()));
  });
}

template <class T>
void quantize_to(const float* x, int64_t count, const LinearTerms& terms, void* y) {
  if (sizeof(T) == 1 && terms.is_single) {
    const int zero_point = terms.zero_points != nullptr ? *static_cast<const T*>(terms.zero_points) : 0;
    return quantize(x, count, {*terms.scales, zero_point - std::numeric_limits<T>::min(), std::is_signed_v<T>},
                    static_cast<std::uint8_t*>(y));
  }
  const hn::Rebind<T, Floats> narrow;
  with_terms<T>(count, terms, [&](int64_t i, auto access, Vec scale, IntegerVec zero_point) FERRULE_INLINE {
    const Vec steps = at_most(at_least(splat(-0x1p17F), hn::Div(access.load(x + i), scale)), splat(0x1p17F));
    store_first(hn::DemoteTo(narrow, hn::Add(hn::NearestInt(steps), zero_point)), narrow, static_cast<T*>(y) + i,
                access.count);
  });
}

template <class T>
void dequantize_from(const void* x, int64_t count, const LinearTerms& terms, float* y) {
  with_terms<T>(count, terms, [&](int64_t i, auto access, Vec scale, IntegerVec zero_point) FERRULE_INLINE {
    const IntegerVec steps = hn::Sub(load_widened(static_cast<const T*>(x) + i, access.count), zero_point);
    access.store(hn::Mul(hn::ConvertTo(Floats(), steps), scale), y + i);
  });
}

template <class T>
constexpr LinearKernels kLinear{quantize_to<T>, dequantize_from<T>};

const LinearKernels& linear(int64_t size, bool is_signed) {
  static constexpr LinearKernels kWide{nullptr, dequantize_from<std::int32_t>};
  if (size == 4) return kWide;
  if (size == 1) return is_signed ? kLinear<std::int8_t> : kLinear<std::uint8_t>;
  return is_signed ? kLinear<std::int16_t> : kLinear<std::uint16_t>;
}

class Dequantizer {
 public:
  HWY_INLINE explicit Dequantizer(const ByteOperand& operand)
      : scale_(splat(operand.scale.scale)),
        zero_point_(hn::Set(Integers(), operand.scale.zero_point)),
        flip_(hn::Set(Integers(), operand.scale.flip())),
        first_(operand.reals != nullptr ? splat(*operand.reals) : real(hn::Set(Integers(), *operand.data))),
        data_(operand.is_broadcast ? nullptr : operand.data),
        reals_(operand.is_broadcast ? nullptr : operand.reals) {}

  HWY_INLINE Vec load(int64_t offset, int64_t count) const {
    if (data_ != nullptr) return real(load_widened(data_ + offset, count));
    return reals_ != nullptr ? load_first(Floats(), reals_ + offset, count) : first_;
  }

 private:
  HWY_INLINE Vec real(IntegerVec bytes) const {
    return hn::Mul(hn::ConvertTo(Floats(), hn::Sub(hn::Xor(bytes, flip_), zero_point_)), scale_);
  }

  Vec scale_;
  IntegerVec zero_point_;
  IntegerVec flip_;
  Vec first_;
  const std::uint8_t* data_;
  const float* reals_;
};

template <bool kAdds>
void combine(const ByteOperand& a, const ByteOperand& b, int64_t count, const ByteRounding& to, std::uint8_t* y) {
  const Dequantizer left(a);
  const Dequantizer right(b);
  round_all(count, to, y, [&](int64_t i, auto access) FERRULE_INLINE {
    const Vec first = left.load(i, access.count);
    const Vec second = right.load(i, access.count);
    return kAdds ? hn::Add(first, second) : hn::Mul(first, second);
  });
}

void look_up(const std::uint8_t* x, int64_t count, const std::uint8_t* table, std::uint8_t* y) {
  int64_t i = 0;
#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
  // The instruction looks among 16 entries, and gives 0 for an index with its top bit set.
  for (; i + kByteLanes <= count; i += kByteLanes) {
    ByteVec index = hn::LoadU(Bytes(), x + i);
    ByteVec found = hn::Zero(Bytes());
    FERRULE_UNROLL for (int first = 0; first < 256; first += 16) {
      const ByteVec within = hn::SaturatedAdd(index, hn::Set(Bytes(), 128 - 16));
      found = hn::Or(found, hn::TableLookupBytesOr0(hn::LoadDup128(Bytes(), table + first), within));
      index = hn::Sub(index, hn::Set(Bytes(), 16));
    }
    hn::StoreU(found, Bytes(), y + i);
  }
#endif
  for (; i < count; ++i) y[i] = table[x[i]];
}

template <class Body>
HWY_INLINE void for_each_tap(const ByteWindow& window, const Body& body) {
  for (int64_t z = 0; z < window.depth.taps; ++z) {
    for (int64_t y = 0; y < window.height.taps; ++y) {
      const std::uint8_t* line = window.first + z * window.depth.stride + y * window.height.stride;
      for (int64_t x = 0; x < window.width.taps; ++x) body(line + x * window.width.stride);
    }
  }
}

void largest(const ByteWindow& window, bool is_signed, std::uint8_t* y) {
  const auto run = [&](auto tag, int64_t channel, int64_t count) FERRULE_INLINE {
    const auto flip = hn::Set(tag, is_signed ? 128 : 0);
    auto best = hn::Zero(tag);
    for_each_tap(window, [&](const std::uint8_t* pixel) FERRULE_INLINE {
      best = hn::Max(best, hn::Xor(load_first(tag, pixel + channel, count), flip));
    });
    store_first(hn::Xor(best, flip), tag, y + channel, count);
  };
  if (window.channels < HWY_MIN(kByteLanes, 16)) return run(hn::CappedTag<std::uint8_t, 16>(), 0, window.channels);
  for_overlapping<std::uint8_t>(
      window.channels, [&](auto tag, int64_t channel) FERRULE_INLINE { run(tag, channel, hn::MaxLanes(tag)); });
}

void average(const ByteWindow& window, ByteScale from, float divisor, const ByteRounding& to, std::uint8_t* y) {
  const auto taps = static_cast<std::int32_t>(window.depth.taps * window.height.taps * window.width.taps);
  const IntegerVec flip = hn::Set(Integers(), from.flip());
  round_all(window.channels, to, y, [&](int64_t channel, auto access) FERRULE_INLINE {
    IntegerVec sum = hn::Set(Integers(), -taps * from.zero_point);
    for_each_tap(window, [&](const std::uint8_t* pixel) FERRULE_INLINE {
      sum = hn::Add(sum, hn::Xor(load_widened(pixel + channel, access.count), flip));
    });
    return hn::Mul(hn::Div(hn::ConvertTo(Floats(), sum), splat(divisor)), splat(from.scale));
  });
}

void average_rows(const std::uint8_t* x, int64_t rows, int64_t length, ByteScale from, const ByteRounding& to,
                  std::uint8_t* y) {
  using Wide = hn::DFromV<decltype(hn::SumsOf8(ByteVec()))>;
  const ByteVec flip = hn::Set(Bytes(), from.flip());
  // The lanes past a row's end are flipped too.
  const int64_t excess = length * from.zero_point + (kByteLanes - 1 - (length - 1) % kByteLanes) * from.flip();
  round_all(rows, to, y, [&](int64_t first, auto access) FERRULE_INLINE {
    float sums[kLanes] = {};
    for (int64_t lane = 0; lane < access.count; ++lane) {
      auto sum = hn::Zero(Wide());
      for (int64_t i = 0; i < length; i += kByteLanes) {
        const ByteVec bytes = load_first(Bytes(), x + (first + lane) * length + i, HWY_MIN(kByteLanes, length - i));
        sum = hn::Add(sum, hn::SumsOf8(hn::Xor(bytes, flip)));
      }
      sums[lane] = static_cast<float>(static_cast<int64_t>(hn::GetLane(hn::SumOfLanes(Wide(), sum))) - excess);
    }
    return hn::Mul(hn::Div(Whole().load(sums), splat(static_cast<float>(length))), splat(from.scale));
  });
}

void copy(const std::uint8_t* x, int64_t count, std::uint8_t flip, std::uint8_t* y) {
  for (int64_t i = 0; i < count; i += kByteLanes) {
    const int64_t lanes = HWY_MIN(kByteLanes, count - i);
    store_first(hn::Xor(load_first(Bytes(), x + i, lanes), hn::Set(Bytes(), flip)), Bytes(), y + i, lanes);
  }
}

void interleave(const std::uint8_t* const* lines, int64_t count, std::uint8_t flip, std::uint8_t* y) {
  interleave_four(lines, count, flip, y);
}

#if HWY_TARGET != HWY_SCALAR
// Four rounds of zipping row i with row i + 8 transpose 16 x 16 bytes.
HWY_INLINE void transpose_square(const std::uint8_t* from, int64_t from_stride, std::uint8_t* to, int64_t to_stride) {
  const hn::FixedTag<std::uint8_t, 16> tag;
  hn::Vec<decltype(tag)> rows[2][16];
  FERRULE_UNROLL for (int i = 0; i < 16; ++i) rows[0][i] = hn::LoadU(tag, from + i * from_stride);
  FERRULE_UNROLL for (int round = 0; round < 4; ++round) {
    FERRULE_UNROLL for (int64_t i = 0; i < 8; ++i) {
      rows[1 - round % 2][2 * i] = hn::InterleaveLower(tag, rows[round % 2][i], rows[round % 2][i + 8]);
      rows[1 - round % 2][2 * i + 1] = hn::InterleaveUpper(tag, rows[round % 2][i], rows[round % 2][i + 8]);
    }
  }
  FERRULE_UNROLL for (int i = 0; i < 16; ++i) hn::StoreU(rows[0][i], tag, to + i * to_stride);
}
#endif

void transpose(const std::uint8_t* from, int64_t from_stride, int64_t rows, int64_t columns, std::uint8_t* to,
               int64_t to_stride) {
  if (rows == 3 && to_stride == 3) {
    return for_overlapping<std::uint8_t>(columns, [&](auto tag, int64_t i) FERRULE_INLINE {
      hn::StoreInterleaved3(hn::LoadU(tag, from + i), hn::LoadU(tag, from + from_stride + i),
                            hn::LoadU(tag, from + 2 * from_stride + i), tag, to + 3 * i);
    });
  }
  if ((rows == 1 && to_stride == 1) || (columns == 1 && from_stride == 1)) return copy(from, rows * columns, 0, to);
#if HWY_TARGET != HWY_SCALAR
  if (rows >= 16 && columns >= 16) {
    for (int64_t row = 0; row < rows; row += 16) {
      const int64_t top = HWY_MIN(row, rows - 16);
      for (int64_t column = 0; column < columns; column += 16) {
        const int64_t left = HWY_MIN(column, columns - 16);
        transpose_square(from + top * from_stride + left, from_stride, to + left * to_stride + top, to_stride);
      }
    }
    return;
  }
#endif
  const auto move = [&](int64_t row, int64_t column) {
    to[column * to_stride + row] = from[row * from_stride + column];
  };
  for (int64_t outer = 0; outer < HWY_MIN(rows, columns); ++outer) {
    for (int64_t row = 0; rows > columns && row < rows; ++row) move(row, outer);
    for (int64_t column = 0; rows <= columns && column < columns; ++column) move(outer, column);
  }
}

constexpr ByteKernels kTable{quantize, linear,       combine<true>, combine<false>, look_up,  largest,
                             average,  average_rows, copy,          interleave,     transpose};

}  // namespace
}  // namespace ferrule::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ferrule::kernels {

const ByteKernels& byte_kernels(Isa isa) {
  return FERRULE_TABLE_FOR(isa, kTable);
}

}  // namespace ferrule::kernels
#endif
