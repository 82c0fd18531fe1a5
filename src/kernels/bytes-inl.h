// Bytes in vectors: loading them as numbers, rounding numbers to them, and interleaving them.
#if defined(FERRULE_KERNELS_BYTES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef FERRULE_KERNELS_BYTES_INL_H
#undef FERRULE_KERNELS_BYTES_INL_H
#else
#define FERRULE_KERNELS_BYTES_INL_H
#endif

#include "kernels/bytes.h"
#include "kernels/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ferrule::kernels::HWY_NAMESPACE {

using Integers = hn::RebindToSigned<Floats>;
using IntegerVec = hn::Vec<Integers>;
using Bytes = hn::ScalableTag<std::uint8_t>;
using ByteVec = hn::Vec<Bytes>;
constexpr int64_t kByteLanes = hn::MaxLanes(Bytes());
// So many vectors of numbers fill one of bytes.
constexpr int kNarrowedVectors = 4;

// For fewer than kLimit bytes, which are not worth a call.
template <int64_t kLimit>
HWY_INLINE void copy_few(const void* from, int64_t count, void* to) {
  int64_t done = 0;
  FERRULE_UNROLL for (int64_t piece = kLimit / 2; piece > 0; piece /= 2) {
    if ((count & piece) == 0) continue;
    std::memcpy(static_cast<char*>(to) + done, static_cast<const char*>(from) + done, static_cast<size_t>(piece));
    done += piece;
  }
}

// These two touch only the first `count` lanes.
template <class Tag>
HWY_INLINE hn::Vec<Tag> load_first(Tag tag, const hn::TFromD<Tag>* from, int64_t count) {
  if (HWY_LIKELY(count == int64_t{hn::MaxLanes(Tag())})) return hn::LoadU(tag, from);
#if HWY_TARGET == HWY_AVX3
  return hn::MaskedLoad(hn::FirstN(tag, static_cast<size_t>(count)), tag, from);
#else
  hn::TFromD<Tag> lanes[hn::MaxLanes(Tag())] = {};
  copy_few<sizeof(lanes)>(from, count * int64_t{sizeof(*from)}, lanes);
  return hn::LoadU(tag, lanes);
#endif
}

template <class Tag>
HWY_INLINE void store_first(hn::Vec<Tag> values, Tag tag, hn::TFromD<Tag>* to, int64_t count) {
  if (HWY_LIKELY(count == int64_t{hn::MaxLanes(Tag())})) return hn::StoreU(values, tag, to);
#if HWY_TARGET == HWY_AVX3
  hn::BlendedStore(values, hn::FirstN(tag, static_cast<size_t>(count)), tag, to);
#else
  hn::TFromD<Tag> lanes[hn::MaxLanes(Tag())];
  hn::StoreU(values, tag, lanes);
  copy_few<sizeof(lanes)>(lanes, count * int64_t{sizeof(*to)}, to);
#endif
}

// Integers, one for each lane.
template <class T>
HWY_INLINE IntegerVec load_widened(const T* from, int64_t count) {
  if constexpr (sizeof(T) == 4) {
    return load_first(Integers(), from, count);
  } else {
    return hn::PromoteTo(Integers(), load_first(hn::Rebind<T, Floats>(), from, count));
  }
}

// Rounds counts of steps to the nearest byte, with ties to even. NaN gives the lowest.
class Narrower {
 public:
  HWY_INLINE explicit Narrower(const ByteRounding& rounding)
      : highest_(splat(static_cast<float>(rounding.high - rounding.zero_point))),
        zero_point_(hn::Set(Shorts(), static_cast<std::int16_t>(rounding.zero_point))),
        lowest_(hn::Set(Bytes(), static_cast<std::uint8_t>(HWY_MIN(rounding.low, rounding.high)))),
        flip_(hn::Set(Bytes(), rounding.flip())) {}

  template <int kVectors>
  HWY_INLINE void store(const Vec (&steps)[kVectors], std::uint8_t* to, int64_t count) const {
    static_assert(kVectors <= kNarrowedVectors);
#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2 || HWY_ARCH_ARM_A64
    const auto pair = [&](int first) FERRULE_INLINE {
      const Vec a = steps[HWY_MIN(first, kVectors - 1)];
      const Vec b = steps[HWY_MIN(first + 1, kVectors - 1)];
      return hn::SaturatedAdd(shorts(at_most(a, highest_), at_most(b, highest_)), zero_point_);
    };
    const ShortVec first = pair(0);
    store_first(finished(bytes(first, kVectors > 2 ? pair(2) : first)), Bytes(), to, count);
#else
    const hn::Rebind<std::uint8_t, Floats> narrow;
    const auto zero_point = hn::Set(Integers(), hn::GetLane(zero_point_));
    for (int v = 0; v < kVectors; ++v) {
      const Vec bounded = at_most(at_least(splat(-256), steps[v]), highest_);
      const auto plain = hn::DemoteTo(narrow, hn::Add(hn::NearestInt(bounded), zero_point));
      const auto raised = hn::Max(plain, hn::Set(narrow, hn::GetLane(lowest_)));
      store_first(hn::Xor(raised, hn::Set(narrow, hn::GetLane(flip_))), narrow, to + v * kLanes,
                  HWY_MIN(kLanes, count - v * kLanes));
    }
#endif
  }

 private:
  using Shorts = hn::ScalableTag<std::int16_t>;
  using ShortVec = hn::Vec<Shorts>;

  HWY_INLINE ByteVec finished(ByteVec plain) const { return hn::Xor(hn::Max(plain, lowest_), flip_); }

  // Each step saturates. x86 packs within blocks of 16 bytes, and converts NaN to the lowest integer.
#if HWY_TARGET == HWY_AVX3
  static HWY_INLINE ShortVec shorts(Vec a, Vec b) {
    return ShortVec{
        _mm512_packs_epi32(_mm512_maskz_cvtps_epi32(0xFFFF, a.raw), _mm512_maskz_cvtps_epi32(0xFFFF, b.raw))};
  }
  static HWY_INLINE ByteVec bytes(ShortVec a, ShortVec b) {
    const __m512i order = _mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15);
    return ByteVec{_mm512_maskz_permutexvar_epi32(0xFFFF, order, _mm512_packus_epi16(a.raw, b.raw))};
  }
#elif HWY_TARGET == HWY_AVX2
  static HWY_INLINE ShortVec shorts(Vec a, Vec b) {
    return ShortVec{_mm256_packs_epi32(_mm256_cvtps_epi32(a.raw), _mm256_cvtps_epi32(b.raw))};
  }
  static HWY_INLINE ByteVec bytes(ShortVec a, ShortVec b) {
    const __m256i order = _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7);
    return ByteVec{_mm256_permutevar8x32_epi32(_mm256_packus_epi16(a.raw, b.raw), order)};
  }
#elif HWY_ARCH_ARM_A64
  static HWY_INLINE ShortVec shorts(Vec a, Vec b) {
    const Vec least = splat(-256);
    return ShortVec(
        vqmovn_high_s32(vqmovn_s32(vcvtnq_s32_f32(at_least(least, a).raw)), vcvtnq_s32_f32(at_least(least, b).raw)));
  }
  static HWY_INLINE ByteVec bytes(ShortVec a, ShortVec b) {
    return ByteVec(vqmovun_high_s16(vqmovun_s16(a.raw), b.raw));
  }
#endif

  Vec highest_;
  ShortVec zero_point_;
  ByteVec lowest_;
  ByteVec flip_;
};

// Calls body(tag, offset) on vectors that cover an array, of which the last may overlap the one before it.
template <class Lane, class Body>
HWY_INLINE void for_overlapping(int64_t count, const Body& body) {
  const auto with = [&](auto tag) FERRULE_INLINE {
    constexpr int64_t kStep = hn::MaxLanes(decltype(tag)());
    if (count < kStep) return false;
    for (int64_t offset = 0; offset < count; offset += kStep) body(tag, HWY_MIN(offset, count - kStep));
    return true;
  };
  if (!with(hn::ScalableTag<Lane>()) && !with(hn::CappedTag<Lane, 16 / sizeof(Lane)>())) with(hn::CappedTag<Lane, 1>());
}

// y[4 * i + line] = lines[line][i] ^ flip
HWY_INLINE void interleave_four(const std::uint8_t* const* lines, int64_t count, std::uint8_t flip, std::uint8_t* y) {
  const std::uint8_t* const from[] = {lines[0], lines[1], lines[2], lines[3]};
  for_overlapping<std::uint8_t>(count, [&](auto tag, int64_t i) FERRULE_INLINE {
    const auto load = [&](int line)
                          FERRULE_INLINE { return hn::Xor(hn::LoadU(tag, from[line] + i), hn::Set(tag, flip)); };
    hn::StoreInterleaved4(load(0), load(1), load(2), load(3), tag, y + 4 * i);
  });
}

}  // namespace ferrule::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
