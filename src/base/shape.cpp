#include "ferrule/shape.h"

#include "base/error.h"

namespace ferrule {

Shape::Shape(std::span<const std::int64_t> sizes) : rank_(sizes.size()) {
  if (rank_ > kMaxRank) fail(ErrorCode::LimitExceeded, "a rank of {} is over the limit of {}", rank_, kMaxRank);
  std::copy(sizes.begin(), sizes.end(), sizes_.begin());
  std::int64_t extent = 1;
  bool is_empty = false;
  for (const std::int64_t size : sizes) {
    if (size < 0) fail(ErrorCode::InvalidArgument, "the shape {} has a negative size", *this);
    is_empty |= size == 0;
    if (size > 0 && (__builtin_mul_overflow(extent, size, &extent) || extent > kMaxElements)) {
      fail(ErrorCode::LimitExceeded, "the shape {} is over the limit of 2^48 elements", *this);
    }
  }
  element_count_ = is_empty ? 0 : extent;
}

std::string to_string(const Shape& shape) {
  return to_string(shape.to_vector());
}

}  // namespace ferrule
