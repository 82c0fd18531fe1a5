#include "ops/nn/heads.h"

#include "ops/nn/checks.h"

namespace ferrule {

Heads::Heads(const TensorView& view, int64_t heads)
    : dtype(view.dtype),
      memory(view.bytes()),
      batch(view.shape[0]),
      count(view.rank() == 3 ? heads : view.shape[1]),
      length(view.shape[view.rank() - 2]),
      size(view.rank() == 3 ? checked_divide(view.shape[2], heads) : view.shape[3]),
      batch_stride(view.extent(1, view.rank())),
      head_stride(view.rank() == 3 ? size : length * size),
      token_stride(view.shape[view.rank() - 1]) {}

Heads Heads::span(int64_t first, int64_t tokens) const {
  Heads part = *this;
  part.memory = address(0, 0, first);
  part.length = tokens;
  return part;
}

Dims head_dims(const Dims& dims, int64_t heads, std::string_view attribute) {
  if (dims.size() == 4) {
    require(heads == 0 || maybe_equal(dims[1], heads), "{} is {}, but the shape {} has {} heads", attribute, heads,
            dims, dims[1]);
    return dims;
  }
  require(dims.size() == 3, "expected rank 3 or 4, found the shape {}", dims);
  require(heads > 0, "an input of rank 3 needs a positive {}, found {}", attribute, heads);
  return {dims[0], heads, dims[1], split_evenly(dims[2], heads, "the hidden size")};
}

void copy_heads(const Heads& from, const Heads& to) {
  if (from.length == 0 || from.size == 0) return;
  const int64_t together = from.token_stride == from.size && to.token_stride == to.size ? from.length : 1;
  for (int64_t head = 0; head < from.batch * from.count; ++head) {
    const int64_t item = head / from.count;
    for (int64_t token = 0; token < from.length; token += together) {
      copy_elements(to.dtype, from.address(item, head - item * from.count, token),
                    to.address(item, head - item * from.count, token), together * from.size);
    }
  }
}

}  // namespace ferrule
