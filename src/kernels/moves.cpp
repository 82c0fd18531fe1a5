#include "kernels/moves.h"

#include <array>
#include <bit>

#include "kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/moves.cpp"
#include <hwy/foreach_target.h>

#include "kernels/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ferrule::kernels::HWY_NAMESPACE {
namespace {

// Rows of bytes. A row's last piece overlaps the one before, so that all have one size.
template <int64_t kPiece = HWY_MAX(kLanes * 4, 16)>
void copy_rows(const char* from, int64_t from_stride, int64_t rows, int64_t bytes, char* to, int64_t to_stride) {
  if constexpr (kPiece > 1) {
    if (bytes < kPiece) return copy_rows<kPiece / 2>(from, from_stride, rows, bytes, to, to_stride);
  }
  const auto copy_piece = [](const char* source, char* target) FERRULE_INLINE {
    if constexpr (kPiece > 16) {
      const hn::CappedTag<std::uint8_t, kPiece> d;
      hn::StoreU(hn::LoadU(d, reinterpret_cast<const std::uint8_t*>(source)), d, reinterpret_cast<uint8_t*>(target));
    } else {
      std::memcpy(target, source, kPiece);
    }
  };
  for (int64_t row = 0; row < rows; ++row) {
    const char* source = from + row * from_stride;
    char* target = to + row * to_stride;
    if (kPiece >= 16 && bytes >= 2048) {
      std::memcpy(target, source, static_cast<size_t>(bytes));
      continue;
    }
    for (int64_t i = 0; i + kPiece < bytes; i += kPiece) copy_piece(source + i, target + i);
    copy_piece(source + bytes - kPiece, target + bytes - kPiece);
  }
}

Plane flipped(const Plane& plane) {
  return {plane.columns, plane.rows, plane.from_column, plane.from_row, plane.to_column, plane.to_row};
}

template <class T>
HWY_INLINE void copy_line(const T* from, int64_t from_step, int64_t count, T* to, int64_t to_step) {
  _Pragma("GCC unroll 4") for (int64_t i = 0; i < count; ++i) {
    std::memcpy(to + i * to_step, from + i * from_step, sizeof(T));
  }
}

// Short rows are copied down their columns, a band at a time, since a loop of a few turns costs more than they do.
template <class T>
void copy_each(const T* from, T* to, const Plane plane) {
  constexpr int64_t kBand = 32;
  const bool goes_down = plane.columns < 8 && plane.rows > plane.columns;
  for (int64_t row = 0; row < plane.rows; row += goes_down ? kBand : 1) {
    const T* source = from + row * plane.from_row;
    T* target = to + row * plane.to_row;
    if (!goes_down) copy_line(source, plane.from_column, plane.columns, target, plane.to_column);
    for (int64_t column = 0; goes_down && column < plane.columns; ++column) {
      copy_line(source + column * plane.from_column, plane.from_row, HWY_MIN(kBand, plane.rows - row),
                target + column * plane.to_column, plane.to_row);
    }
  }
}

#if HWY_TARGET != HWY_SCALAR

template <class D>
constexpr int64_t kCount = hn::MaxLanes(D());

// Calls body(start) for pieces of `size` that cover [first, last). The last one may reach back before `first`.
template <class Body>
HWY_INLINE void for_pieces(int64_t first, int64_t last, int64_t size, const Body& body) {
  for (int64_t i = first; i < last; i += size) body(HWY_MIN(i, last - size));
}

// As many rounds of zipping, or of unzipping, as the count has bits turn a square of vectors.
template <class D, class T>
HWY_INLINE void transpose_square(D d, const T* from, int64_t from_stride, T* to, int64_t to_stride) {
  constexpr int kSide = kCount<D>;
  hn::Vec<D> rows[kSide];
  FERRULE_UNROLL for (int i = 0; i < kSide; ++i) rows[i] = hn::LoadU(d, from + i * from_stride);
  FERRULE_UNROLL for (int round = 0; round < std::countr_zero(unsigned{kSide}); ++round) {
    hn::Vec<D> next[kSide];
    FERRULE_UNROLL for (int i = 0; i < kSide / 2; ++i) {
      if constexpr (kSide * sizeof(T) == 16) {
        next[2 * i] = hn::InterleaveLower(d, rows[i], rows[i + kSide / 2]);
        next[2 * i + 1] = hn::InterleaveUpper(d, rows[i], rows[i + kSide / 2]);
      } else {
        next[i] = hn::ConcatEven(d, rows[2 * i + 1], rows[2 * i]);
        next[i + kSide / 2] = hn::ConcatOdd(d, rows[2 * i + 1], rows[2 * i]);
      }
    }
    FERRULE_UNROLL for (int i = 0; i < kSide; ++i) rows[i] = next[i];
  }
  FERRULE_UNROLL for (int i = 0; i < kSide; ++i) hn::StoreU(rows[i], d, to + i * to_stride);
}

// In tiles of a few cache lines a side, so that both sides use whole lines.
template <class D, class T>
bool transpose(D d, const T* from, T* to, const Plane plane) {
  constexpr int64_t kTile = 64;
  if (HWY_MIN(plane.rows, plane.columns) < kCount<D>) return false;
  for (int64_t top = 0; top < plane.rows; top += kTile) {
    for (int64_t left = 0; left < plane.columns; left += kTile) {
      for_pieces(top, HWY_MIN(top + kTile, plane.rows), kCount<D>, [&](int64_t row) FERRULE_INLINE {
        for_pieces(left, HWY_MIN(left + kTile, plane.columns), kCount<D>, [&](int64_t column) FERRULE_INLINE {
          transpose_square(d, from + row + column * plane.from_column, plane.from_column,
                           to + row * plane.to_row + column, plane.to_row);
        });
      });
    }
  }
  return true;
}

// Two to four lines, such as a picture's planes, into one.
template <class D, class T>
void interleave(D d, const T* from, int64_t stride, int64_t lines, int64_t length, T* to) {
  for_pieces(0, length, kCount<D>, [&](int64_t i) FERRULE_INLINE {
    const auto line = [&](int index) FERRULE_INLINE { return hn::LoadU(d, from + index * stride + i); };
    if (lines == 2) hn::StoreInterleaved2(line(0), line(1), d, to + i * 2);
    if (lines == 3) hn::StoreInterleaved3(line(0), line(1), line(2), d, to + i * 3);
    if (lines == 4) hn::StoreInterleaved4(line(0), line(1), line(2), line(3), d, to + i * 4);
  });
}

template <class D, class T>
void deinterleave(D d, const T* from, int64_t lines, int64_t length, T* to, int64_t stride) {
  for_pieces(0, length, kCount<D>, [&](int64_t i) FERRULE_INLINE {
    hn::Vec<D> parts[4] = {hn::Zero(d), hn::Zero(d), hn::Zero(d), hn::Zero(d)};
    if (lines == 2) hn::LoadInterleaved2(d, from + i * 2, parts[0], parts[1]);
    if (lines == 3) hn::LoadInterleaved3(d, from + i * 3, parts[0], parts[1], parts[2]);
    if (lines == 4) hn::LoadInterleaved4(d, from + i * 4, parts[0], parts[1], parts[2], parts[3]);
    FERRULE_UNROLL for (int line = 0; line < 4; ++line) {
      if (line < lines) hn::StoreU(parts[line], d, to + line * stride + i);
    }
  });
}

// Dense rows from one element each, from every other element, or from rows that run backwards.
template <class D, class T>
bool copy_stepping(D d, const T* from, T* to, const Plane plane) {
  constexpr int64_t kSize = kCount<D>;
  const int64_t step = plane.from_column;
  if (plane.columns < kSize || (step != 0 && step != 2 && (step != -1 || sizeof(T) == 1))) return false;
  for (int64_t row = 0; row < plane.rows; ++row) {
    const T* source = from + row * plane.from_row;
    T* target = to + row * plane.to_row;
    T first;
    std::memcpy(&first, source, sizeof(T));
    for_pieces(0, plane.columns, kSize, [&](int64_t i) FERRULE_INLINE {
      auto values = hn::Set(d, first);
      if (step == 2) {
        // The second load starts an element early, so that it ends with the last one that is wanted.
        const auto low = hn::LoadU(d, source + 2 * i);
        const auto high = hn::LoadU(d, source + 2 * i + kSize - 1);
        values = hn::ConcatUpperLower(d, hn::ConcatOdd(d, high, high), hn::ConcatEven(d, low, low));
      }
      if constexpr (sizeof(T) > 1) {
        if (step == -1) values = hn::Reverse(d, hn::LoadU(d, source - i - (kSize - 1)));
      }
      hn::StoreU(values, d, target + i);
    });
  }
  return true;
}

template <class T>
bool copy_with_vectors(const T* from, T* to, const Plane& plane) {
  const hn::ScalableTag<T> wide;
  const hn::FixedTag<T, 16 / sizeof(T)> narrow;
  if (plane.to_column != 1) return false;
  if (plane.from_row == 1 && plane.rows > 1) {
    if (plane.columns <= 4 && plane.to_row == plane.columns && plane.rows >= kCount<decltype(wide)>) {
      interleave(wide, from, plane.from_column, plane.columns, plane.rows, to);
      return true;
    }
    if (plane.rows <= 4 && plane.from_column == plane.rows && plane.columns >= kCount<decltype(wide)>) {
      deinterleave(wide, from, plane.rows, plane.columns, to, plane.to_row);
      return true;
    }
  }
  if (copy_stepping(wide, from, to, plane) || copy_stepping(narrow, from, to, plane)) return true;
  if (plane.from_row != 1) return false;
  // A square of smaller elements in wide vectors would not fit the registers.
  if constexpr (sizeof(T) >= 4) {
    if (transpose(wide, from, to, plane)) return true;
  }
  return transpose(narrow, from, to, plane);
}

#endif

template <class T>
void copy_plane(const void* from, void* to, const Plane& given) {
  constexpr int64_t kWidth = sizeof(T);
  const Plane plane = given.columns == 1 ? flipped(given) : given;
  if (plane.from_column == 1 && plane.to_column == 1) {
    const bool is_one_row = plane.from_row == plane.columns && plane.to_row == plane.columns;
    return copy_rows(static_cast<const char*>(from), plane.from_row * kWidth, is_one_row ? 1 : plane.rows,
                     (is_one_row ? plane.rows : 1) * plane.columns * kWidth, static_cast<char*>(to),
                     plane.to_row * kWidth);
  }
#if HWY_TARGET != HWY_SCALAR
  if constexpr (kWidth <= 8) {
    if (plane.columns > 1 && copy_with_vectors(static_cast<const T*>(from), static_cast<T*>(to), plane)) return;
  }
#endif
  copy_each(static_cast<const T*>(from), static_cast<T*>(to), plane);
}

constexpr PlaneCopy kTable[] = {copy_plane<std::uint8_t>, copy_plane<std::uint16_t>, copy_plane<std::uint32_t>,
                                copy_plane<std::uint64_t>, copy_plane<std::array<char, 16>>};

}  // namespace
}  // namespace ferrule::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ferrule::kernels {

PlaneCopy plane_copy(Isa isa, size_t width) {
  return FERRULE_TABLE_FOR(isa, kTable)[std::countr_zero(width)];
}

}  // namespace ferrule::kernels
#endif
