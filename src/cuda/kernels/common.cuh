// What several kernels use.
#pragma once

#include <cmath>

#include "cuda/kernels/arguments.h"
#ifdef __CUDACC__
#include "cuda/kernels/instructions.cuh"
#endif

namespace ferrule::cuda {

constexpr unsigned kAllLanes = 0xffffffff;

struct alignas(16) Float4 {
  float at[4];
};

DEVICE int thread() {
  return static_cast<int>(threadIdx.x);
}
DEVICE int lane() {
  return thread() % kWarp;
}
DEVICE int warp() {
  return thread() / kWarp;
}
DEVICE int block() {
  return static_cast<int>(blockIdx.x);
}

// For a kernel with a thread for each element. Below 0 for the threads that are left over.
DEVICE int element_of(int count) {
  const unsigned index = blockIdx.x * blockDim.x + threadIdx.x;
  return index < static_cast<unsigned>(count) ? static_cast<int>(index) : -1;
}

DEVICE int lesser(int a, int b) {
  return a < b ? a : b;
}
DEVICE int greater(int a, int b) {
  return a < b ? b : a;
}
DEVICE int blocks_of(int count, int size) {
  return count / size + (count % size != 0 ? 1 : 0);
}

// Takes the innermost coordinate from an index.
DEVICE int take(int& index, int size) {
  const int coordinate = index % size;
  index /= size;
  return coordinate;
}

template <int kTensors>
struct Offsets {
  int of[kTensors];
};

template <int kTensors>
DEVICE Offsets<kTensors> offsets_at(const Walk<kTensors>& walk, int index) {
  Offsets<kTensors> offsets{};
  for (int axis = walk.rank - 1; axis >= 0; --axis) {
    const int coordinate = axis > 0 ? take(index, walk.sizes[axis]) : index;
#pragma unroll
    for (int tensor = 0; tensor < kTensors; ++tensor) offsets.of[tensor] += coordinate * walk.strides[tensor][axis];
  }
  return offsets;
}

// Where several threads report at once, any of them counts.
DEVICE void report(const Reporter& to, Fault::Kind kind, std::int64_t value, std::int64_t limit) {
  *to.fault = {kind, to.site, value, limit};
}

DEVICE std::int64_t index_at(const void* indices, bool are_long, int position) {
  return are_long ? static_cast<const std::int64_t*>(indices)[position] : static_cast<const int*>(indices)[position];
}

DEVICE float real_at(const void* data, bool is_half, int position) {
  return is_half ? from_half(static_cast<const std::uint16_t*>(data)[position])
                 : static_cast<const float*>(data)[position];
}

DEVICE void set_real(void* data, bool is_half, int position, float value) {
  if (is_half) {
    static_cast<std::uint16_t*>(data)[position] = to_half(value);
  } else {
    static_cast<float*>(data)[position] = value;
  }
}

// Unlike fmaxf and fminf, these spread NaN.
template <class T>
DEVICE T larger(T a, T b) {
  return a < b || b != b ? b : a;
}
template <class T>
DEVICE T smaller(T a, T b) {
  return b < a || b != b ? b : a;
}

// Every lane gets the result.
DEVICE float warp_sum(float value) {
  for (int distance = kWarp / 2; distance > 0; distance /= 2) value += __shfl_xor_sync(kAllLanes, value, distance);
  return value;
}
DEVICE float warp_largest(float value) {
  for (int distance = kWarp / 2; distance > 0; distance /= 2)
    value = fmaxf(value, __shfl_xor_sync(kAllLanes, value, distance));
  return value;
}

}  // namespace ferrule::cuda
