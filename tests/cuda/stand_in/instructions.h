// CUDA C++'s words, and a model of each function in src/cuda/kernels/instructions.cuh.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

#include "machine.h"
#include "threads.h"

// NOLINTBEGIN(bugprone-reserved-identifier, modernize-avoid-c-arrays)
#define DEVICE inline
#define __global__
#define __grid_constant__
#define __launch_bounds__(threads, blocks)
#define threadIdx stand_in::thread_index
#define blockIdx stand_in::block_index
#define blockDim stand_in::block_size

namespace ferrule::cuda {

inline std::uint32_t __float_as_uint(float value) {
  return std::bit_cast<std::uint32_t>(value);
}
inline float __uint_as_float(std::uint32_t bits) {
  return std::bit_cast<float>(bits);
}
inline void __syncthreads() {
  stand_in::wait_for_block();
}
inline void __syncwarp() {
  stand_in::meet_warp({});
}
inline float __shfl_xor_sync(unsigned /*all*/, float value, int distance) {
  return stand_in::meet_warp({{}, {value}})[(threadIdx.x % 32) ^ static_cast<unsigned>(distance)].sums[0];
}

template <class T>
T& shared() {
  static_assert(sizeof(T) <= 48 << 10, "a block has 48 KB of static shared memory");
  return *static_cast<T*>(stand_in::shared_memory(sizeof(T)));
}

template <class T>
T* aligned(const void* address) {
  if (reinterpret_cast<std::uintptr_t>(address) % sizeof(T) != 0) stand_in::trap(CUDA_ERROR_MISALIGNED_ADDRESS);
  return static_cast<T*>(const_cast<void*>(address));
}
template <class T>
T load_wide(const void* address) {
  return *aligned<T>(address);
}
template <class T>
void store_wide(void* address, const T& value) {
  *aligned<T>(address) = value;
}

inline float from_half(std::uint16_t bits) {
  return static_cast<float>(std::bit_cast<_Float16>(bits));
}
inline std::uint16_t to_half(float value) {
  return std::bit_cast<std::uint16_t>(static_cast<_Float16>(value));
}

// To the nearest with ten bits of mantissa, and away from zero at a tie.
inline std::uint32_t to_tf32(float value) {
  return std::isfinite(value) ? (__float_as_uint(value) + 0x1000) & ~0x1fffU : __float_as_uint(value);
}

// The rows and columns are those of the PTX manual's "Matrix Fragments for mma.m16n8k8" (.tf32) and "for mma.m16n8k16
// with floating point type", by the number i of a lane's element.
template <bool kHasHalves>
void multiply_fragments(stand_in::Lane* lanes) {
  constexpr int kDepth = kHasHalves ? 16 : 8;
  float a[16][kDepth];
  float b[kDepth][8];
  for (int lane = 0; lane < 32; ++lane) {
    const int group = lane >> 2;
    const int place = lane % 4;
    const auto element = [](const std::uint32_t* words, int i) {
      return kHasHalves ? from_half(static_cast<std::uint16_t>(words[i / 2] >> (i % 2 * 16)))
                        : __uint_as_float(words[i] & ~0x1fffU);
    };
    for (int i = 0; i < kDepth / 2; ++i) {
      const bool is_upper = kHasHalves ? i < 2 || (i >= 4 && i < 6) : i == 0 || i == 2;
      const int column = kHasHalves ? place * 2 + (i & 1) + (i < 4 ? 0 : 8) : place + (i < 2 ? 0 : 4);
      a[is_upper ? group : group + 8][column] = element(lanes[lane].words, i);
    }
    for (int i = 0; i < kDepth / 4; ++i)
      b[kHasHalves ? place * 2 + (i & 1) + (i < 2 ? 0 : 8) : place + 4 * i][group] = element(lanes[lane].words + 4, i);
  }
  float c[16][8] = {};
  for (int row = 0; row < 16; ++row) {
    for (int depth = 0; depth < kDepth; ++depth) {
      for (int column = 0; column < 8; ++column) c[row][column] += a[row][depth] * b[depth][column];
    }
  }
  for (int lane = 0; lane < 32; ++lane) {
    for (int i = 0; i < 4; ++i) lanes[lane].sums[i] += c[(lane >> 2) + (i < 2 ? 0 : 8)][lane % 4 * 2 + (i & 1)];
  }
}

inline void multiply_with(void (*model)(stand_in::Lane*), float (&c)[4], const std::uint32_t (&a)[4],
                          const std::uint32_t (&b)[2]) {
  const stand_in::Lane own{{a[0], a[1], a[2], a[3], b[0], b[1]}, {c[0], c[1], c[2], c[3]}};
  std::ranges::copy(stand_in::meet_warp(own, model)[threadIdx.x % 32].sums, c);
}

inline void multiply_tf32(float (&c)[4], const std::uint32_t (&a)[4], const std::uint32_t (&b)[2]) {
  if (stand_in::machine().version < 80) stand_in::trap(CUDA_ERROR_LAUNCH_FAILED);
  multiply_with(multiply_fragments<false>, c, a, b);
}

inline void multiply_halves(float (&c)[4], const std::uint32_t (&a)[4], const std::uint32_t (&b)[2]) {
  multiply_with(multiply_fragments<true>, c, a, b);
}

}  // namespace ferrule::cuda
// NOLINTEND(bugprone-reserved-identifier, modernize-avoid-c-arrays)
