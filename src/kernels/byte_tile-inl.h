// What the ways to sum products of bytes share. A step multiplies four bytes of each row by four of each column.
#if defined(FERRULE_KERNELS_BYTE_TILE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef FERRULE_KERNELS_BYTE_TILE_INL_H
#undef FERRULE_KERNELS_BYTE_TILE_INL_H
#else
#define FERRULE_KERNELS_BYTE_TILE_INL_H
#endif

#include "kernels/integer.h"
#include "kernels/integer_sums-inl.h"
#include "kernels/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ferrule::kernels::HWY_NAMESPACE {

constexpr int64_t kGroupVectorBytes = kLanes * kByteGroup;

HWY_INLINE IntegerVec load_groups(const void* from, int64_t vector = 0) {
  IntegerVec groups;
  std::memcpy(&groups.raw, static_cast<const char*>(from) + vector * kGroupVectorBytes, sizeof(groups.raw));
  return groups;
}

HWY_INLINE IntegerVec broadcast_group(const std::uint8_t* bytes) {
  std::int32_t lane = 0;
  std::memcpy(&lane, bytes, kByteGroup);
  return hn::Set(Integers(), lane);
}

// A signed field of each lane.
template <int kBits>
HWY_INLINE IntegerVec signed_field(IntegerVec lanes, int index) {
  const auto bits = hn::BitCast(hn::RebindToUnsigned<Floats>(), lanes);
  return hn::ShiftRight<32 - kBits>(hn::BitCast(Integers(), hn::ShiftLeftSame(bits, 32 - kBits * (index + 1))));
}

// As assembly, these instructions need no target of their own. Highway's nearest one asks for more than VNNI
// processors have.
#ifndef FERRULE_ALLOW_SDOT
#ifdef __ARM_FEATURE_DOTPROD
#define FERRULE_ALLOW_SDOT ""
#else
#define FERRULE_ALLOW_SDOT ".arch armv8.2-a+dotprod\n\t"
#endif
#endif

// NEON multiplies signed by signed bytes. So there, this is taken from each input, and from its zero point.
constexpr int kInputShift = HWY_ARCH_ARM_A64 ? 128 : 0;

// Adds the four products of bytes in each lane.
HWY_INLINE IntegerVec add_products(IntegerVec sum, IntegerVec a, IntegerVec weights) {
#if HWY_TARGET == HWY_AVX3
  asm("vpdpbusd %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(weights.raw));
#elif HWY_TARGET == HWY_AVX2
  asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum.raw) : "x"(a.raw), "x"(weights.raw));
#elif HWY_ARCH_ARM_A64
  asm(FERRULE_ALLOW_SDOT "sdot %0.4s, %1.16b, %2.16b" : "+w"(sum.raw) : "w"(a.raw), "w"(weights.raw));
#elif HWY_ARCH_WASM
  // The even bytes as 16-bit numbers, and then the odd ones.
  const v128_t even = wasm_i32x4_dot_i16x8(wasm_v128_and(a.raw, wasm_i16x8_splat(255)),
                                           wasm_i16x8_shr(wasm_i16x8_shl(weights.raw, 8), 8));
  const v128_t odd = wasm_i32x4_dot_i16x8(wasm_u16x8_shr(a.raw, 8), wasm_i16x8_shr(weights.raw, 8));
  sum = hn::Add(sum, IntegerVec{wasm_i32x4_add(even, odd)});
#else
  FERRULE_UNROLL for (int byte = 0; byte < 4; ++byte) {
    const IntegerVec left = hn::And(hn::ShiftRightSame(a, 8 * byte), hn::Set(Integers(), 255));
    sum = hn::Add(sum, hn::Mul(left, signed_field<8>(weights, byte)));
  }
#endif
  return sum;
}

// The same for the two products of 16-bit numbers in each lane.
HWY_INLINE IntegerVec add_pair_products(IntegerVec sum, IntegerVec a, IntegerVec weights) {
#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
  IntegerVec products;
  asm("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0" : "+v"(sum.raw), "=&v"(products.raw) : "v"(weights.raw), "vm"(a.raw));
  return sum;
#elif HWY_ARCH_ARM_A64
  const int16x8_t left = vreinterpretq_s16_s32(a.raw);
  const int16x8_t right = vreinterpretq_s16_s32(weights.raw);
  const int32x4_t low = vmull_s16(vget_low_s16(left), vget_low_s16(right));
  return hn::Add(sum, IntegerVec(vpaddq_s32(low, vmull_high_s16(left, right))));
#elif HWY_ARCH_WASM
  return hn::Add(sum, IntegerVec{wasm_i32x4_dot_i16x8(a.raw, weights.raw)});
#else
  return hn::Add(sum, hn::Add(hn::Mul(signed_field<16>(a, 0), signed_field<16>(weights, 0)),
                              hn::Mul(signed_field<16>(a, 1), signed_field<16>(weights, 1))));
#endif
}

// Copies the rows, with each one's runs together.
HWY_INLINE void gather_rows(const ByteRows& rows, std::uint8_t flip, std::uint8_t* to, int64_t stride) {
  const ByteRows local = rows;
  const int64_t run = local.padded_run();
  for (const int64_t start : local.starts) {
    std::uint8_t* next = to;
    for (const int64_t offset : local.runs) {
      const std::uint8_t* from = local.data + start + offset;
      const auto move = [&](auto tag, int64_t i) FERRULE_INLINE {
        hn::StoreU(hn::Xor(hn::LoadU(tag, from + i), hn::Set(tag, flip)), tag, next + i);
      };
      if (run >= 16 || kByteLanes == 1) {
        for_overlapping<std::uint8_t>(run, move);
      } else {
        for (int64_t i = 0; i < run; i += kByteGroup) move(hn::CappedTag<std::uint8_t, kByteGroup>(), i);
      }
      next += run;
    }
    to += stride;
  }
}

// Each tile fetches a share of the next panel, a little in each step.
struct Prefetcher {
  const char* next;
  int64_t step;

  HWY_INLINE void fetch(int64_t steps = 1) {
    __builtin_prefetch(next, 0, 2);
    next += steps * step;
  }
};

}  // namespace ferrule::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
