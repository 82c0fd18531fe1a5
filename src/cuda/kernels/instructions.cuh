// What only a GPU can do. The stand-in driver of the tests has a model of each function here.
#pragma once

#include <cstdint>

#define DEVICE __device__ __forceinline__

namespace ferrule::cuda {

// The block's one object of this type.
template <class T>
DEVICE T& shared() {
  __shared__ T object;
  return object;
}

// One access of the type's full width, to which the address is aligned.
template <class T>
DEVICE T load_wide(const void* address) {
  return *static_cast<const T*>(address);
}
template <class T>
DEVICE void store_wide(void* address, const T& value) {
  *static_cast<T*>(address) = value;
}

DEVICE float from_half(std::uint16_t bits) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
}

DEVICE std::uint16_t to_half(float value) {
  std::uint16_t bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
}

// These two need sm_80. The host launches no kernel with them on an older GPU.
DEVICE std::uint32_t to_tf32(float value) {
  std::uint32_t bits = 0;
#if __CUDA_ARCH__ >= 800
  asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(bits) : "f"(value));
#endif
  return bits;
}

// A warp adds a [16, 8] times b [8, 8] to c [16, 8], where a and b are counted in words of 32 bits. With g = lane / 4
// and t = lane % 4, a lane has a[g][t], a[g + 8][t], a[g][t + 4] and a[g + 8][t + 4]; b[t][g] and b[t + 4][g]; and
// c[g][2t], c[g][2t + 1], c[g + 8][2t] and c[g + 8][2t + 1].
DEVICE void multiply_tf32(float (&c)[4], const std::uint32_t (&a)[4], const std::uint32_t (&b)[2]) {
#if __CUDA_ARCH__ >= 800
  asm volatile(
      "mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, "
      "%3};"
      : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
#else
  __trap();
#endif
}

// The same, where each word holds two neighbours along the depth.
DEVICE void multiply_halves(float (&c)[4], const std::uint32_t (&a)[4], const std::uint32_t (&b)[2]) {
#if __CUDA_ARCH__ >= 800
  asm volatile(
      "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, "
      "%3};"
      : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
#else
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    asm volatile("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
                 : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
                 : "r"(a[2 * half]), "r"(a[2 * half + 1]), "r"(b[half]));
  }
#endif
}

}  // namespace ferrule::cuda
