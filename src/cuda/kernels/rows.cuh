// Softmax and the normalisations, with a block for each row.
#pragma once

#include "cuda/kernels/common.cuh"

namespace ferrule::cuda::body {

// Every thread gets the sum, or the largest.
DEVICE float over_block(float value, bool takes_largest = false) {
  struct Memory {
    float partials[kThreads / kWarp];
  };
  float* partials = shared<Memory>().partials;
  value = takes_largest ? warp_largest(value) : warp_sum(value);
  // The last call's results may still be in use.
  __syncthreads();
  if (lane() == 0) partials[warp()] = value;
  __syncthreads();
  value = partials[0];
  for (int other = 1; other < kThreads / kWarp; ++other)
    value = takes_largest ? fmaxf(value, partials[other]) : value + partials[other];
  return value;
}

DEVICE void softmax(const SoftmaxArguments& p) {
  const int start = block() / p.step * p.length * p.step + block() % p.step;
  const float* x = p.x + start;
  float largest = -INFINITY;
  for (int i = thread(); i < p.length; i += kThreads) largest = fmaxf(largest, x[i * p.step]);
  largest = over_block(largest, true);
  // The largest terms are 1. They are counted apart, so that a logarithm near 0 keeps its digits.
  float ones = 0;
  float rest = 0;
  for (int i = thread(); i < p.length; i += kThreads) {
    const float shifted = x[i * p.step] - largest;
    ones += shifted == 0 ? 1 : 0;
    rest += shifted == 0 ? 0 : expf(shifted);
  }
  ones = over_block(ones);
  rest = over_block(rest) + (ones - 1);
  for (int i = thread(); i < p.length; i += kThreads) {
    const float shifted = x[i * p.step] - largest;
    p.y[start + i * p.step] = p.takes_log ? shifted - log1pf(rest) : expf(shifted) / (1 + rest);
  }
}

// In two passes, so that a large mean does not swallow the variance.
DEVICE void normalize(const NormArguments& p) {
  const int group = block() % p.groups;
  const int length = p.runs * p.run_length;
  const int start = block() / p.groups * p.groups * length + group * p.run_length;
  const auto offset_of = [&](int i) {
    return start + (p.runs == 1 ? i : i / p.run_length * p.run_stride + i % p.run_length);
  };

  float mean = 0;
  if (p.centers) {
    for (int i = thread(); i < length; i += kThreads) mean += p.x[offset_of(i)];
    mean = over_block(mean) / static_cast<float>(length);
  }
  float squares = 0;
  for (int i = thread(); i < length; i += kThreads) {
    const float difference = p.x[offset_of(i)] - mean;
    squares += difference * difference;
  }
  const float factor = 1 / sqrtf(over_block(squares) / static_cast<float>(length) + p.epsilon);

  for (int i = thread(); i < p.copies; i += kThreads) {
    if (p.mean != nullptr) p.mean[block() * p.copies + i] = mean;
    if (p.inverse_deviation != nullptr) p.inverse_deviation[block() * p.copies + i] = factor;
  }
  for (int i = thread(); p.y != nullptr && i < length; i += kThreads) {
    const int own = group * p.group_scales + i / p.repeats;
    p.y[offset_of(i)] = (p.x[offset_of(i)] - mean) * factor * p.scale[own] + (p.bias != nullptr ? p.bias[own] : 0);
  }
}

}  // namespace ferrule::cuda::body
