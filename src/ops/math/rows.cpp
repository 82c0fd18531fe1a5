#include "ops/math/rows.h"

namespace ferrule {

void for_each_row(const StridedWalk& walk, size_t tensors, int64_t first, int64_t last, RowVisitor visit) {
  if (first >= last) return;
  const Ints& sizes = walk.sizes();
  const size_t innermost = sizes.size() - 1;
  std::array<int64_t, Shape::kMaxRank> position{};
  Row row;
  const auto move = [&](size_t axis, int64_t steps) {
    position[axis] += steps;
    for (size_t tensor = 0; tensor < tensors; ++tensor) row.starts[tensor] += steps * walk.strides(tensor)[axis];
  };
  for (size_t tensor = 0; tensor < tensors; ++tensor) row.strides[tensor] = walk.row_stride(tensor);
  int64_t rest = first;
  for (size_t axis = sizes.size(); axis-- > 0; rest /= sizes[axis]) move(axis, rest % sizes[axis]);

  while (true) {
    row.length = std::min(sizes[innermost] - position[innermost], last - first);
    visit(row);
    first += row.length;
    if (first == last) return;
    if (position[innermost] != 0) move(innermost, -position[innermost]);
    size_t axis = innermost - 1;
    for (; position[axis] + 1 == sizes[axis]; --axis) move(axis, -position[axis]);
    move(axis, 1);
  }
}

void for_each_broadcast_row(std::initializer_list<Shape> inputs, const Shape& output, Workers& workers,
                            RowVisitor visit) {
  const StridedWalk walk = StridedWalk::broadcasting(inputs, output);
  workers.for_ranges(output.element_count(), 1, [&](int64_t first, int64_t last, int) {
    for_each_row(walk, inputs.size() + 1, first, last, visit);
  });
}

}  // namespace ferrule
