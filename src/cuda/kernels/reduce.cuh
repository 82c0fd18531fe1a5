// Reductions along any axes.
#pragma once

#include "cuda/kernels/chain.cuh"

namespace ferrule::cuda::body {

template <class T>
struct Partial {
  T value;
  int position;  // of the element that ArgMax holds; below 0 where there has been none
};

// Integers wrap.
DEVICE float plus(float a, float b) {
  return a + b;
}
DEVICE float times(float a, float b) {
  return a * b;
}
DEVICE std::int64_t plus(std::int64_t a, std::int64_t b) {
  return static_cast<std::int64_t>(static_cast<std::uint64_t>(a) + static_cast<std::uint64_t>(b));
}
DEVICE std::int64_t times(std::int64_t a, std::int64_t b) {
  return static_cast<std::int64_t>(static_cast<std::uint64_t>(a) * static_cast<std::uint64_t>(b));
}

// NaN beats every number.
template <class T>
DEVICE Partial<T> better(const ReduceArguments& p, Partial<T> a, Partial<T> b) {
  const bool is_tie = a.value == b.value || (a.value != a.value && b.value != b.value);
  if (is_tie) return (a.position < b.position) == p.takes_last ? b : a;
  const bool b_is_beyond = p.reduction == Reduction::ArgMax ? a.value < b.value : b.value < a.value;
  return b_is_beyond || b.value != b.value ? b : a;
}

template <class T>
DEVICE Partial<T> combined(const ReduceArguments& p, Partial<T> a, Partial<T> b) {
  if (a.position < 0 || b.position < 0) return a.position < 0 ? b : a;
  switch (p.reduction) {
    case Reduction::Product: return {times(a.value, b.value), 0};
    case Reduction::Max: return {larger(a.value, b.value), 0};
    case Reduction::Min: return {smaller(a.value, b.value), 0};
    case Reduction::ArgMax:
    case Reduction::ArgMin: return better(p, a, b);
    default: return {plus(a.value, b.value), 0};
  }
}

// Gives the result that this thread is to write, or a number below 0.
template <class T, class Read>
DEVICE int reduce(const ReduceArguments& p, Read read_at, Partial<T>& total) {
  struct Memory {
    Partial<T> partials[kThreads];
  };
  const int results = kThreads / p.lanes;
  const int own_lane = p.are_lanes_neighbours ? thread() % p.lanes : thread() / results;
  const int slot = p.are_lanes_neighbours ? thread() / p.lanes : thread() % results;
  const bool has_result = slot < p.count - block() * results;
  const int index = has_result ? block() * results + slot : 0;

  const int start = offsets_at(p.kept, index).of[0];
  total = {T(), -1};
  for (int position = own_lane; has_result && position < p.length; position += p.lanes) {
    T value = read_at(start + offsets_at(p.reduced, position).of[0]);
    if (p.reduction == Reduction::L1 && value < 0) value = times(value, T(-1));
    if (p.reduction == Reduction::L2 || p.reduction == Reduction::SumOfSquares) value = times(value, value);
    total = combined<T>(p, total, {value, position});
  }
  Partial<T>* own = &shared<Memory>().partials[thread()];
  *own = total;
  for (int distance = p.lanes / 2; distance > 0; distance /= 2) {
    __syncthreads();
    if (own_lane < distance)
      *own = total = combined(p, total, own[p.are_lanes_neighbours ? distance : distance * results]);
  }
  if (!has_result || own_lane > 0) return -1;
  if (p.reduction != Reduction::ArgMax && p.reduction != Reduction::ArgMin) return index;
  static_cast<std::int64_t*>(p.y)[index] = total.position;
  return -1;
}

DEVICE void reduce_floats(const ReduceArguments& p) {
  Partial<float> total;
  const int index = reduce(p, [&](int at) { return static_cast<const float*>(p.x)[at]; }, total);
  if (index < 0) return;
  float result = total.value;
  if (p.length == 0)
    result = p.reduction == Reduction::Product ? 1
             : p.reduction == Reduction::Max   ? -INFINITY
             : p.reduction == Reduction::Min   ? INFINITY
                                               : 0;
  if (p.reduction == Reduction::Mean) result /= static_cast<float>(p.length);
  if (p.reduction == Reduction::L2) result = sqrtf(result);
  if (p.reduction == Reduction::LogOfSum) result = logf(result);
  static_cast<float*>(p.y)[index] = result;
}

DEVICE void reduce_integers(const ReduceArguments& p) {
  const bool is_long = p.dtype == DType::Int64;
  Partial<std::int64_t> total;
  const int index = reduce(p, [&](int at) { return index_at(p.x, is_long, at); }, total);
  if (index < 0) return;
  const std::int64_t highest = is_long ? INT64_MAX : INT32_MAX;
  const std::int64_t of_none = p.reduction == Reduction::Product ? 1
                               : p.reduction == Reduction::Max   ? -highest - 1
                               : p.reduction == Reduction::Min   ? highest
                                                                 : 0;
  write(p.y, p.dtype, index, whole(p.length > 0 ? total.value : of_none));
}

}  // namespace ferrule::cuda::body
