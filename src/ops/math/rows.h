// Walking several tensors together a row at a time, so that only a row's loop is compiled for each element type.
#pragma once

#include <array>
#include <initializer_list>

#include "base/workers.h"
#include "ops/broadcast.h"

namespace ferrule {

// A stretch of a walk's innermost axis.
struct Row {
  static constexpr size_t kMostTensors = 4;

  int64_t length = 0;
  // For each tensor, in elements.
  std::array<int64_t, kMostTensors> starts{};
  std::array<int64_t, kMostTensors> strides{};

  int64_t at(size_t tensor, int64_t i) const { return starts[tensor] + i * strides[tensor]; }
};

// Rows are passed by value so that the compiler knows that writing elements cannot change them.
using RowVisitor = FunctionRef<void(Row)>;

// Covers elements [first, last) of a walk of `tensors` tensors, in order.
void for_each_row(const StridedWalk& walk, size_t tensors, int64_t first, int64_t last, RowVisitor visit);

// Covers `output`, with the inputs broadcast to it, in any order. The output is the last tensor, and its rows are
// dense.
void for_each_broadcast_row(std::initializer_list<Shape> inputs, const Shape& output, Workers& workers,
                            RowVisitor visit);

}  // namespace ferrule
