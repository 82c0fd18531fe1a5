// Comparing rows of features with the vectors of a linear model or a support vector machine.
#pragma once

#include "kernels/isa.h"

namespace ferrule::kernels {

struct SimilarityJob {
  const float* rows;
  int64_t row_count;
  const float* vectors;
  int64_t vector_count;
  int64_t length;
  bool is_distance;  // squared, in the place of the dot product
  float* results;    // [row_count, vector_count]
};

struct SimilarityKernels {
  int64_t panel_width;
  // The vectors lie in panels of [length, panel_width], the last one padded.
  void (*compare_panels)(const SimilarityJob& job);
  // The vectors lie one after another. This suits a few long ones.
  void (*compare_few)(const SimilarityJob& job);
  double (*dot)(const float* a, const float* b, int64_t count);
  // Each replaces x by a function of gamma * x + offset.
  void (*exponential)(float* x, int64_t count, float gamma, float offset);
  void (*hyperbolic_tangent)(float* x, int64_t count, float gamma, float offset);
  void (*power)(float* x, int64_t count, float gamma, float offset, unsigned degree);

  // Lays `count` vectors out for compare_panels.
  void pack(const float* vectors, int64_t count, int64_t length, float* panels) const;
};

const SimilarityKernels& similarity_kernels(Isa isa);

}  // namespace ferrule::kernels
