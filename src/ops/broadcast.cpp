#include "ops/broadcast.h"

namespace ferrule {

Dims broadcast(const Dims& a, const Dims& b) {
  const Dims& shorter = a.size() < b.size() ? a : b;
  Dims result = a.size() < b.size() ? b : a;
  for (size_t axis = 0; axis < shorter.size(); ++axis) {
    const Dim& other = shorter[axis];
    Dim& size = result[result.size() - shorter.size() + axis];
    if (other.is(1) || surely_equal(size, other)) continue;
    require(size.is(1) || maybe_equal(size, other), "cannot broadcast the shapes {} and {}", a, b);
    // A number other than 1 is the result. Of two symbols, either might be 1.
    if (size.is(1) || other.is_number()) {
      size = other;
    } else if (!size.is_number()) {
      size = Dim();
    }
  }
  return result;
}

void check_broadcasts_to(const Dims& from, const Dims& to, std::string_view what) {
  bool fits = from.size() <= to.size();
  for (size_t axis = 0; fits && axis < from.size(); ++axis) {
    fits = from[axis].is(1) || maybe_equal(from[axis], to[to.size() - from.size() + axis]);
  }
  require(fits, "cannot broadcast {} from the shape {} to {}", what, from, to);
}

Ints broadcast_strides(const Shape& from, const Shape& to) {
  require(from.rank() <= to.rank(), "cannot broadcast the shape {} to {}", from, to);
  Ints strides(to.rank(), 0);
  int64_t stride = 1;
  for (size_t axis = from.rank(); axis-- > 0; stride *= from[axis]) {
    if (from[axis] == 1) continue;
    const size_t target = to.rank() - from.rank() + axis;
    require(from[axis] == to[target], "cannot broadcast the shape {} to {}", from, to);
    strides[target] = stride;
  }
  return strides;
}

StridedWalk::StridedWalk(const Ints& sizes, const std::vector<Ints>& strides) : strides_(strides.size()) {
  const bool is_empty = std::ranges::find(sizes, 0) != sizes.end();
  for (size_t axis = 0; axis < sizes.size() && !is_empty; ++axis) {
    if (sizes[axis] == 1) continue;
    bool merges = !sizes_.empty();
    for (size_t tensor = 0; merges && tensor < strides.size(); ++tensor) {
      merges = strides_[tensor].back() == strides[tensor][axis] * sizes[axis];
    }
    if (!merges) sizes_.push_back(1);
    sizes_.back() *= sizes[axis];
    for (size_t tensor = 0; tensor < strides.size(); ++tensor) {
      strides_[tensor].resize(sizes_.size());
      strides_[tensor].back() = strides[tensor][axis];
    }
  }
  if (sizes_.empty()) {
    sizes_.push_back(is_empty ? 0 : 1);
    for (Ints& tensor_strides : strides_) tensor_strides.push_back(1);
  }
  if (is_empty) row_count_ = 0;
  for (size_t axis = 0; axis + 1 < sizes_.size(); ++axis) row_count_ *= sizes_[axis];
}

StridedWalk StridedWalk::broadcasting(std::span<const Shape> inputs, const Shape& output) {
  std::vector<Ints> strides;
  strides.reserve(inputs.size() + 1);
  for (const Shape& input : inputs) strides.push_back(broadcast_strides(input, output));
  strides.push_back(strides_of(output));
  return {output.to_vector(), strides};
}

}  // namespace ferrule
