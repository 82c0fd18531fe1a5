// The loops of reductions over any axes.
#pragma once

#include "cpu/steps/step.h"
#include "kernels/totals.h"
#include "ops/tensor/arguments.h"

namespace ferrule::cpu {

// The lines along the middle axis of [outer, length, inner], cut into tiles. Only the shape decides where.
class LineTiles {
 public:
  static constexpr int64_t kMostLines = 1024;

  struct Tile {
    kernels::LineGroups lines;
    int64_t offset;  // of its first element
    int64_t outer;
    int64_t column;
  };

  LineTiles(int64_t outer, int64_t length, int64_t inner);
  explicit LineTiles(const AroundAxis& around) : LineTiles(around.outer, around.length, around.inner) {}

  int64_t count() const { return ceil_divide(outer_, groups_) * strips_; }
  int64_t tile_size() const { return groups_ * length_ * columns_; }
  Tile operator[](int64_t index) const;
  void for_each(Workers& workers, FunctionRef<void(const Tile&)> visit) const;

 private:
  int64_t outer_;
  int64_t length_;
  int64_t inner_;
  int64_t strips_;
  int64_t columns_;
  int64_t groups_;
};

// Each run of neighbouring axes takes a pass, the longest first. Later passes work on totals.
class Reducer {
 public:
  // The tensor is not empty.
  Reducer(const kernels::TotalKernels& kernels, const TensorInfo& x, const AxisSet& reduced, ScratchLayout scratch);

  // The number of elements in each total.
  int64_t length() const { return length_; }
  void run(const void* x, const kernels::Finish& finish, void* y, Workers& workers, std::byte* scratch) const;

 private:
  // From [outer, length, inner] to [outer, parts, inner].
  struct Pass {
    LineTiles tiles;
    int64_t part_length;
    int64_t parts;
    ScratchPart<std::byte> totals{};  // the last pass has none
  };

  const kernels::TotalKernels& kernels_;
  int64_t width_;
  int64_t length_ = 1;
  std::vector<Pass> passes_;
};

}  // namespace ferrule::cpu
