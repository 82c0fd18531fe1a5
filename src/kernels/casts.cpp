// Conversions between element types, with the results of base/convert.h.
#include <bit>

#include "base/minifloat.h"
#include "kernels/maps.h"
#include "kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/casts.cpp"
#include <hwy/foreach_target.h>

#include "kernels/typed-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ferrule::kernels::HWY_NAMESPACE {
namespace {

// As a source or a target, bool stands for a byte that is or is not zero.
template <class T>
using Stored = std::conditional_t<std::is_same_v<T, bool>, std::uint8_t, T>;

template <class From, class To>
bool convert_directly(const MapInputs& inputs, void* result, int64_t count) {
  const auto* x = static_cast<const Stored<From>*>(inputs.data[0]);
  auto* y = static_cast<Stored<To>*>(result);
  FERRULE_INDEPENDENT for (int64_t i = 0; i < count; ++i) {
    if constexpr (std::is_same_v<From, bool> || std::is_same_v<To, bool>) {
      y[i] = x[i] != 0 ? 1 : 0;
    } else {
      y[i] = static_cast<To>(x[i]);  // NOLINT(bugprone-signed-char-misuse): int8 is a number
    }
  }
  return true;
}

template <class From, class To>
HWY_NOINLINE void truncate_any(const From* x, To* y, int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    const bool saturates = std::is_same_v<To, std::int32_t> || (std::is_same_v<To, std::uint64_t> && x[i] > 0);
    y[i] = saturates ? saturate_to<To>(x[i]) : static_cast<To>(saturate_to<int64_t>(x[i]));
  }
}

// Nearly all floats fit the integer that vectors convert to. A piece with one that does not is done again.
template <class From, class To>
bool truncate(const MapInputs& inputs, void* result, int64_t count) {
  constexpr bool kGoesWide = sizeof(To) == 8 && HWY_TARGET != HWY_AVX2;
  using Via = std::conditional_t<kGoesWide, int64_t, std::int32_t>;
  constexpr From kLimit = kGoesWide ? 0x1p63F : 0x1p31F;
  constexpr int64_t kPiece = 1024;
  for (int64_t first = 0; first < count; first += kPiece) {
    const int64_t size = HWY_MIN(kPiece, count - first);
    const From* x = static_cast<const From*>(inputs.data[0]) + first;
    To* y = static_cast<To*>(result) + first;
    hwy::MakeUnsigned<From> misfits = 0;
    FERRULE_INDEPENDENT for (int64_t i = 0; i < size; ++i) {
      const bool fits = std::fabs(x[i]) < kLimit;
      misfits |= fits ? 0 : 1;
      y[i] = static_cast<To>(static_cast<Via>(fits ? x[i] : 0));
    }
    if (misfits != 0) truncate_any(x, y, size);
  }
  return true;
}

// The last bit records whether anything was lost, so that a later tie is a true one.
bool round_to_odd(const MapInputs& inputs, void* result, int64_t count) {
  const auto* x = static_cast<const double*>(inputs.data[0]);
  FERRULE_INDEPENDENT for (int64_t i = 0; i < count; ++i) {
    const auto nearest = static_cast<float>(x[i]);
    const std::uint32_t toward_zero =
        __builtin_bit_cast(std::uint32_t, nearest) - (std::fabs(nearest) > std::fabs(x[i]) ? 1 : 0);
    static_cast<float*>(result)[i] = __builtin_bit_cast(float, toward_zero | (nearest != x[i] ? 1U : 0U));
  }
  return true;
}

// The portable code would only repeat the plain conversions.
#if HWY_ARCH_ARM_A64 || (HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2)
constexpr hn::RebindToUnsigned<Floats> kWords;
constexpr hn::Rebind<std::uint16_t, Floats> kShorts;
constexpr hn::Rebind<hwy::float16_t, Floats> kHalves;

template <DType kType>
HWY_INLINE int64_t widen_vectors(const std::uint16_t* x, float* y, int64_t count) {
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) {
    const auto bits = hn::LoadU(kShorts, x + i);
    Whole().store(kType == DType::Float16 ? hn::PromoteTo(Floats(), hn::BitCast(kHalves, bits))
                                          : hn::BitCast(Floats(), hn::ShiftLeft<16>(hn::PromoteTo(kWords, bits))),
                  y + i);
  }
  return i;
}

template <DType kType>
HWY_INLINE int64_t narrow_vectors(const float* x, std::uint16_t* y, int64_t count) {
  const Vec quiet_nan = hn::BitCast(Floats(), hn::Set(kWords, 0x7FC00000U));
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) {
    const Vec given = Whole().load(x + i);
    const Vec value = hn::IfThenElse(hn::IsNaN(given), hn::CopySignToAbs(quiet_nan, given), given);
    if constexpr (kType == DType::Float16) {
      hn::StoreU(hn::BitCast(kShorts, hn::DemoteTo(kHalves, value)), kShorts, y + i);
    } else {
      const auto bits = hn::BitCast(kWords, value);
      const auto half_step = hn::Add(hn::And(hn::ShiftRight<16>(bits), hn::Set(kWords, 1)), hn::Set(kWords, 0x7FFF));
      hn::StoreU(hn::TruncateTo(kShorts, hn::ShiftRight<16>(hn::Add(bits, half_step))), kShorts, y + i);
    }
  }
  return i;
}
#else
template <DType kType>
int64_t widen_vectors(const std::uint16_t* /*x*/, float* /*y*/, int64_t /*count*/) {
  return 0;
}
template <DType kType>
int64_t narrow_vectors(const float* /*x*/, std::uint16_t* /*y*/, int64_t /*count*/) {
  return 0;
}
#endif

template <DType kType>
bool widen(const MapInputs& inputs, void* result, int64_t count) {
  const auto* x = static_cast<const std::uint16_t*>(inputs.data[0]);
  auto* y = static_cast<float*>(result);
  const int64_t done = widen_vectors<kType>(x, y, count);
  if (done < count) widen_halves(kType, x + done, y + done, count - done);
  return true;
}

template <DType kType>
bool narrow(const MapInputs& inputs, void* result, int64_t count) {
  const auto* x = static_cast<const float*>(inputs.data[0]);
  auto* y = static_cast<std::uint16_t*>(result);
  const int64_t done = narrow_vectors<kType>(x, y, count);
  if (done < count) narrow_to_halves(kType, x + done, y + done, count - done);
  return true;
}

// Signs are dropped from the types wherever they make no difference, which saves over half of the kernels.
template <class From, class To>
constexpr MapKernel conversion() {
  if constexpr (std::is_same_v<From, bool>) {
    return convert_directly<bool, Signless<To>>;
  } else if constexpr (kIsReal<To>) {
    return convert_directly<From, To>;
  } else if constexpr (kIsReal<From>) {
    return truncate<From, std::conditional_t<(sizeof(To) < 4), Signless<To>, To>>;
  } else {
    return convert_directly<std::conditional_t<(sizeof(From) < sizeof(To)), From, Signless<From>>, Signless<To>>;
  }
}

template <class From>
struct ToNumber {
  template <class To>
  static constexpr MapKernel of = conversion<From, To>();
};

template <class From>
MapKernel find_target(DType to) {
  return to == DType::Bool ? convert_directly<Signless<From>, bool> : for_type<ToNumber<From>>(NumberTypes(), to);
}

struct FromNumber {
  template <class From>
  static constexpr auto* of = find_target<From>;
};

MapKernel find(DType from, DType to) {
  using enum DType;
  if (from == Float16 && to == Float32) return widen<Float16>;
  if (from == BFloat16 && to == Float32) return widen<BFloat16>;
  if (from == Float32 && to == Float16) return narrow<Float16>;
  if (from == Float32 && to == BFloat16) return narrow<BFloat16>;
  if (from == Bool) return for_type<ToNumber<bool>>(NumberTypes(), to);
  const auto finder = for_type<FromNumber>(NumberTypes(), from);
  return finder != nullptr ? finder(to) : nullptr;
}

constexpr auto* kFind = find;
constexpr MapKernel kRoundToOdd = round_to_odd;

}  // namespace
}  // namespace ferrule::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ferrule::kernels {

MapKernel find_cast(Isa isa, DType from, DType to) {
  return FERRULE_TABLE_FOR(isa, kFind)(from, to);
}

MapKernel find_rounding_to_odd(Isa isa) {
  return FERRULE_TABLE_FOR(isa, kRoundToOdd);
}

}  // namespace ferrule::kernels
#endif
