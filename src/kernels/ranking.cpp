#include "kernels/ranking.h"

#include <utility>

#include "kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/ranking.cpp"
#include <hwy/foreach_target.h>

#include "kernels/totals-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ferrule::kernels::HWY_NAMESPACE {
namespace {

template <Combine kCombine, class T>
struct ExtremeSearch {
  // A position as wide as the elements, or nearly, so that both fill the same lanes.
  using Position = std::conditional_t<sizeof(T) == 8, int64_t, std::int32_t>;

  static HWY_INLINE bool beats(T value, T best) {
    return !(kCombine == Combine::Max ? value <= best : value >= best) & !is_nan(best);
  }

  // First the piece that holds the extreme, and then its place in that piece.
  static HWY_INLINE int64_t row(const T* x, int64_t length, bool prefers_last) {
    constexpr int64_t kPiece = 512;
    T best{};
    int64_t start = 0;
    for (int64_t next = 0; next < length; next += kPiece) {
      const int64_t first = HWY_MIN(next, length - kShortRow);
      const T extreme = Totaller<kCombine, Term::Value, T, T>::row(x + first, HWY_MIN(kPiece, length - first));
      if (next > 0 && (prefers_last ? beats(best, extreme) : !beats(extreme, best))) continue;
      best = extreme;
      start = first;
    }
    // The largest mark is that of the first match, or of the last.
    using Mark = std::conditional_t<sizeof(T) <= 2, std::int16_t, Position>;
    const auto size = static_cast<Mark>(HWY_MIN(kPiece, length - start));
    const Mark flip = prefers_last ? 0 : kPiece - 1;
    Mark mark = 0;
    for (Mark i = 0; i < size; ++i) {
      const T value = x[start + i];
      const auto own = static_cast<Mark>((i ^ flip) & -static_cast<Mark>((value == best) | is_nan(value)));
      mark = HWY_MAX(mark, own);
    }
    return start + (mark ^ flip);
  }

  // Searching backwards finds the last.
  static HWY_NOINLINE void columns(const T* x, int64_t length, int64_t stride, bool prefers_last, int64_t count,
                                   int64_t* positions) {
    const int64_t step = prefers_last ? -stride : stride;
    if (prefers_last) x += (length - 1) * stride;
    T best[kMostRankedColumns];
    Position found[kMostRankedColumns];
    for (int64_t i = 0; i < count; ++i) {
      best[i] = x[i];
      found[i] = 0;
    }
    for (Position row = 1; row < length; ++row) {
      FERRULE_INDEPENDENT for (int64_t i = 0; i < count; ++i) {
        const T value = x[row * step + i];
        const Position own = row & -static_cast<Position>(beats(value, best[i]));
        found[i] = HWY_MAX(found[i], own);
        best[i] = Totaller<kCombine, Term::Value, T, T>::combine(best[i], value);
      }
    }
    for (int64_t i = 0; i < count; ++i) positions[i] = prefers_last ? length - 1 - found[i] : found[i];
  }

  static void run(const void* from, const LineGroups& lines, bool prefers_last, int64_t* positions) {
    const auto* x = static_cast<const T*>(from);
    if (are_short(lines)) {
      return for_turned_lines(x, lines, kMostRankedColumns,
                              [&](const T* turned, int64_t width, int64_t first) FERRULE_INLINE {
                                columns(turned, lines.length, width, prefers_last, width, positions + first);
                              });
    }
    const auto [groups, group_stride, length, stride, count] = lines;
    for (int64_t group = 0; group < groups; ++group) {
      if (stride == 1) {
        positions[group] = row(x + group * group_stride, length, prefers_last);
      } else {
        columns(x + group * group_stride, length, stride, prefers_last, count, positions + group * count);
      }
    }
  }
};

// Unsigned numbers that sort as elements do, each with the position of its element.
template <class Key>
struct Entries {
  Key* keys;
  std::uint32_t* positions;
};

// Sorts so that equal keys keep their order, and gives which of the two holds the result. Neither way has a branch
// that depends on the keys.
template <class Key>
HWY_NOINLINE Entries<Key> sorted(Entries<Key> from, Entries<Key> to, int64_t count) {
  constexpr int64_t kGroup = 16;
  if (count <= 10 * HWY_MAX(kLanes, 4)) {
    // An entry's place is the number of entries that go before it.
    for (int64_t first = 0; first < count; first += kGroup) {
      Key limits[kGroup] = {};
      Key places[kGroup] = {};
      const int64_t size = HWY_MIN(kGroup, count - first);
      for (int64_t i = 0; i < size; ++i) limits[i] = from.keys[first + i];
      for (int64_t other = 0; other < count; ++other) {
        const Key key = from.keys[other];
        const auto lead = static_cast<std::make_signed_t<Key>>(other - first);
        for (std::make_signed_t<Key> i = 0; i < kGroup; ++i) {
          places[i] += (key < limits[i]) | ((key == limits[i]) & (lead < i)) ? 1 : 0;
        }
      }
      for (int64_t i = 0; i < size; ++i) {
        to.keys[places[i]] = limits[i];
        to.positions[places[i]] = from.positions[first + i];
      }
    }
    return to;
  }
  // By one byte after another, from the lowest.
  std::uint32_t starts[sizeof(Key)][256] = {};
  for (int64_t i = 0; i < count; ++i) {
    FERRULE_UNROLL for (size_t byte = 0; byte < sizeof(Key); ++byte)++ starts[byte][from.keys[i] >> 8 * byte & 255U];
  }
  for (size_t byte = 0; byte < sizeof(Key); ++byte) {
    std::uint32_t* start = starts[byte];
    if (start[from.keys[0] >> 8 * byte & 255U] == count) continue;
    for (std::uint32_t digit = 0, total = 0; digit < 256; ++digit) total += std::exchange(start[digit], total);
    for (int64_t i = 0; i < count; ++i) {
      const std::uint32_t place = start[from.keys[i] >> 8 * byte & 255U]++;
      to.keys[place] = from.keys[i];
      to.positions[place] = from.positions[i];
    }
    std::swap(from, to);
  }
  return from;
}

// A key that at least `wanted` do not exceed, and few more: among the smallest keys of `width` interleaved parts, the
// one of that rank.
template <class Key>
HWY_INLINE Key bound_of(const Key* keys, int64_t length, int64_t wanted, int64_t width, Entries<Key> room) {
  FERRULE_INDEPENDENT for (int64_t i = 0; i < width; ++i) {
    room.keys[i] = keys[i];
    room.positions[i] = 0;
  }
  for (int64_t first = width; first < length; first += width) {
    const int64_t size = HWY_MIN(width, length - first);
    FERRULE_INDEPENDENT for (int64_t i = 0; i < size; ++i) room.keys[i] = lesser_of(room.keys[i], keys[first + i]);
  }
  return sorted(room, {room.keys + width, room.positions + width}, width).keys[wanted - 1];
}

// The positions of the smallest keys, in order.
template <class Key>
HWY_NOINLINE const std::uint32_t* smallest(Entries<Key> all, Entries<Key> room, int64_t length, int64_t wanted) {
  const int64_t width = (2 * wanted + 15) / 16 * 16;
  if (2 * width > length) {
    for (int64_t i = 0; i < length; ++i) all.positions[i] = static_cast<std::uint32_t>(i);
    return sorted(all, room, length).positions;
  }
  const Key bound = bound_of(all.keys, length, wanted, width, room);
  int64_t count = 0;
  int64_t ties = 0;
  // Of the keys that equal the bound, no more than are wanted can matter.
  const auto keep = [&](int64_t i) FERRULE_INLINE {
    room.keys[count] = all.keys[i];
    room.positions[count] = static_cast<std::uint32_t>(i);
    ties += all.keys[i] == bound ? 1 : 0;
    count += (all.keys[i] < bound) | ((all.keys[i] == bound) & (ties <= wanted)) ? 1 : 0;
  };
  // Highway compares only signed integers everywhere.
  using Signed = std::make_signed_t<Key>;
  const hn::ScalableTag<Key> tag;
  const hn::RebindToSigned<decltype(tag)> signed_tag;
  constexpr int64_t kCount = hn::MaxLanes(tag);
  constexpr Key kTop = Key{1} << (8 * sizeof(Key) - 1);
  const auto limit = hn::Set(signed_tag, static_cast<Signed>(bound ^ kTop));
  int64_t first = 0;
  for (; first + 64 <= length; first += 64) {
    std::uint64_t beyond = 0;
    FERRULE_UNROLL for (int64_t i = 0; i < 64; i += kCount) {
      const auto keys = hn::BitCast(signed_tag, hn::Xor(hn::LoadU(tag, all.keys + first + i), hn::Set(tag, kTop)));
      std::uint8_t bits[8] = {};
      hn::StoreMaskBits(signed_tag, hn::Gt(keys, limit), bits);
      beyond |= static_cast<std::uint64_t>(bits[0] | bits[1] << 8U) << i;
    }
    for (std::uint64_t within = ~beyond; within != 0; within &= within - 1) keep(first + __builtin_ctzll(within));
  }
  for (; first < length; ++first) keep(first);
  return sorted(room, all, count).positions;
}

template <class T>
struct TopSearch {
  using Key = std::conditional_t<sizeof(T) == 8, std::uint64_t, std::uint32_t>;
  static constexpr Key kTop = Key{1} << (8 * sizeof(Key) - 1);

  static HWY_INLINE Key key_of(T x) {
    if constexpr (kIsReal<T>) {
      const Key magnitude = __builtin_bit_cast(Key, x) & ~kTop;
      const Key ordered = x < 0 ? kTop - magnitude : kTop + magnitude;
      return is_nan(x) ? ~Key{0} : ordered;
    } else {
      return static_cast<Key>(x) ^ (std::is_signed_v<T> ? kTop : 0);  // NOLINT(bugprone-signed-char-misuse)
    }
  }

  static void run(const void* from, const TopLine& line, void* scratch, void* values, int64_t* positions) {
    const auto* x = static_cast<const T*>(from);
    const auto [length, stride, count, finds_largest] = line;
    auto* keys = static_cast<Key*>(scratch);
    auto* places = reinterpret_cast<std::uint32_t*>(keys + 2 * length);
    const Key flip = finds_largest ? ~Key{0} : 0;
    if (stride == 1) {
      FERRULE_INDEPENDENT for (int64_t i = 0; i < length; ++i) keys[i] = key_of(x[i]) ^ flip;
    } else {
      FERRULE_INDEPENDENT for (int64_t i = 0; i < length; ++i) keys[i] = key_of(x[i * stride]) ^ flip;
    }
    const std::uint32_t* best = smallest<Key>({keys, places}, {keys + length, places + length}, length, count);
    for (int64_t i = 0; i < count; ++i) {
      static_cast<T*>(values)[i * stride] = x[best[i] * stride];
      if (positions != nullptr) positions[i * stride] = best[i];
    }
  }
};

template <Combine kCombine>
struct Extreme {
  template <class T>
  static constexpr ExtremeKernel of = ExtremeSearch<kCombine, T>::run;
};
struct Top {
  template <class T>
  static constexpr TopKernel of = TopSearch<T>::run;
};

ExtremeKernel find_extreme(bool finds_largest, DType dtype) {
  return finds_largest ? for_type<Extreme<Combine::Max>>(NumberTypes(), dtype)
                       : for_type<Extreme<Combine::Min>>(NumberTypes(), dtype);
}

TopKernel find_top(DType dtype) {
  return for_type<Top>(NumberTypes(), dtype);
}

constexpr auto* kFindExtreme = find_extreme;
constexpr auto* kFindTop = find_top;

}  // namespace
}  // namespace ferrule::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ferrule::kernels {

ExtremeKernel find_extreme_search(Isa isa, bool finds_largest, DType dtype) {
  return FERRULE_TABLE_FOR(isa, kFindExtreme)(finds_largest, dtype);
}

TopKernel find_top_search(Isa isa, DType dtype) {
  return FERRULE_TABLE_FOR(isa, kFindTop)(dtype);
}

}  // namespace ferrule::kernels
#endif
