// Pools of any rank, an axis at a time. A window then costs the sum of its sides rather than their product.
#pragma once

#include "cpu/steps/step.h"
#include "ops/window.h"

namespace ferrule::cpu {

struct Pooling {
  enum class Statistic { Average, Max, Norm };

  explicit Pooling(const Node& node);

  Window window;
  Statistic statistic;
  int64_t order;  // of a norm
  bool counts_padding;
  bool is_column_major;
};

// The input's spatial axes start at `first_axis`. It is null for what is left to the plain kernel.
std::unique_ptr<Plan> plan_separable_pool(const CallShapes& call, const Pooling& pooling, size_t first_axis,
                                          kernels::Isa isa);

}  // namespace ferrule::cpu
