// The instructions of Intel's matrix unit (AMX) that ferrule uses, and a software model of them with the same
// interface. Kernels are templates over the two. Each of the eight tiles is always 16 rows of 64 bytes.
#if defined(FERRULE_KERNELS_AMX_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef FERRULE_KERNELS_AMX_INL_H
#undef FERRULE_KERNELS_AMX_INL_H
#else
#define FERRULE_KERNELS_AMX_INL_H
#endif

#include "kernels/amx_model.h"
#include "kernels/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ferrule::kernels::HWY_NAMESPACE {

#if HWY_TARGET == HWY_AVX3

// The host program may use the unit too, so it is configured for the life of this object, and then released. These are
// in assembly because g++ 12's intrinsics do not tell the compiler that they touch memory.
class AmxUnit {
 public:
  AmxUnit() {
    struct alignas(64) Configuration {
      std::uint8_t palette = 1;
      std::uint8_t start_row = 0;
      std::uint8_t reserved[14]{};
      std::uint16_t row_bytes[16]{64, 64, 64, 64, 64, 64, 64, 64};
      std::uint8_t rows[16]{16, 16, 16, 16, 16, 16, 16, 16};
    };
    static constexpr Configuration kConfiguration;
    asm volatile("ldtilecfg %0" : : "m"(kConfiguration));
  }
  AmxUnit(const AmxUnit&) = delete;
  AmxUnit& operator=(const AmxUnit&) = delete;
  ~AmxUnit() { asm volatile("tilerelease"); }

  template <int kTile>
  HWY_INLINE void zero() {
    asm volatile("tilezero %%tmm%c0" : : "i"(kTile));
  }
  template <int kTile>
  HWY_INLINE void load(const void* from, int64_t stride = kAmxRowBytes) {
    asm volatile("tileloadd (%0,%1,1), %%tmm%c2" : : "r"(from), "r"(stride), "i"(kTile) : "memory");
  }
  // A load of data that will not be used again soon, so that it pushes nothing out of the first-level cache.
  template <int kTile>
  HWY_INLINE void stream(const void* from, int64_t stride = kAmxRowBytes) {
    asm volatile("tileloaddt1 (%0,%1,1), %%tmm%c2" : : "r"(from), "r"(stride), "i"(kTile) : "memory");
  }
  template <int kTile>
  HWY_INLINE void store(void* to, int64_t stride = kAmxRowBytes) {
    asm volatile("tilestored %%tmm%c2, (%0,%1,1)" : : "r"(to), "r"(stride), "i"(kTile) : "memory");
  }
  template <int kSums, int kRows, int kWeights>
  HWY_INLINE void multiply_bfloat16() {
    asm volatile("tdpbf16ps %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "i"(kSums), "i"(kRows), "i"(kWeights));
  }
  template <int kSums, int kRows, int kWeights>
  HWY_INLINE void multiply_bytes() {
    asm volatile("tdpbusd %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "i"(kSums), "i"(kRows), "i"(kWeights));
  }
  template <int kSums, int kRows, int kWeights>
  HWY_INLINE void multiply_signed_rows() {
    asm volatile("tdpbsud %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "i"(kSums), "i"(kRows), "i"(kWeights));
  }
};

#else

// No processor has the unit without AVX-512, so nothing chooses these kernels.
using AmxUnit = AmxModel;

#endif

}  // namespace ferrule::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
