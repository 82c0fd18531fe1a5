// Operators that only move elements, described as strided copies. One description serves every element type, the
// plain kernel, and the tuned one, which plans the copies once for each shape.
#pragma once

#include "ops/call_shapes.h"

namespace ferrule {

// Where a block lies in a tensor, in elements. Strides may be zero or negative.
struct Placement {
  size_t tensor = 0;  // which input or output
  int64_t offset = 0;
  Ints strides{};
};

struct Region {
  // As from.tensor: zeros, or empty strings. Its offset and strides are 0.
  static constexpr size_t kZeros = SIZE_MAX;

  Ints sizes;
  Placement from;
  Placement to;

  // It becomes the innermost.
  void add_axis(int64_t size, int64_t from_stride, int64_t to_stride) {
    sizes.push_back(size);
    from.strides.push_back(from_stride);
    to.strides.push_back(to_stride);
  }
};

class MovementOperator : public Operator {
 public:
  // Regions that write each output element once.
  virtual void for_each_region(const CallShapes& call, FunctionRef<void(const Region&)> visit) const = 0;

  void run(const Call& call) const final;
};

// Fails unless both sides of the region lie inside their tensors and have one type.
void check_region(const Region& region, const CallShapes& call);

}  // namespace ferrule
