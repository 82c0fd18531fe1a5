#include "ops/movement.h"

#include <array>

#include "ops/broadcast.h"

namespace ferrule {
namespace {

bool fits(const Ints& sizes, const Placement& placement, int64_t count) {
  if (placement.strides.size() != sizes.size()) return false;
  int64_t lowest = placement.offset;
  int64_t highest = placement.offset;
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    const int64_t reach = checked_multiply(sizes[axis] - 1, placement.strides[axis]);
    int64_t& end = reach < 0 ? lowest : highest;
    end = checked_add(end, reach);
  }
  return lowest >= 0 && highest < count;
}

}  // namespace

void check_region(const Region& region, const CallShapes& call) {
  if (std::ranges::find(region.sizes, 0) != region.sizes.end()) return;
  const TensorInfo& to = call.output(region.to.tensor);
  const bool is_zeros = region.from.tensor == Region::kZeros;
  const bool is_inside = fits(region.sizes, region.to, to.size()) &&
                         fits(region.sizes, region.from, is_zeros ? 1 : call.input(region.from.tensor).size());
  require(is_inside && (is_zeros || call.input(region.from.tensor).dtype == to.dtype),
          "a block of {} does not fit its tensors", region.sizes);
}

void MovementOperator::run(const Call& call) const {
  const CallShapes shapes = CallShapes::of_run(call);
  for_each_region(shapes, [&](const Region& region) {
    check_region(region, shapes);
    const TensorView& to = call.output(region.to.tensor);
    const bool is_zeros = region.from.tensor == Region::kZeros;
    const Tensor zero = is_zeros ? Tensor(to.dtype, {}) : Tensor();
    const TensorView from = is_zeros ? TensorView(zero) : call.input(region.from.tensor);
    const auto width = static_cast<int64_t>(element_size(to.dtype));
    const StridedWalk walk(region.sizes, {region.from.strides, region.to.strides});
    const int64_t run = walk.row_stride(0) == 1 && walk.row_stride(1) == 1 ? walk.row_length() : 1;
    for (int64_t row = 0; row < walk.row_count(); ++row) {
      const std::byte* source = from.bytes() + (region.from.offset + walk.row_offset(0, row)) * width;
      std::byte* target = to.bytes() + (region.to.offset + walk.row_offset(1, row)) * width;
      for (int64_t i = 0; i < walk.row_length(); i += run) {
        copy_elements(to.dtype, source + i * walk.row_stride(0) * width, target + i * walk.row_stride(1) * width, run);
      }
    }
  });
}

}  // namespace ferrule
