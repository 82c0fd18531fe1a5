#pragma once

#include <array>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <string>
#include <vector>

#include "ferrule/error.h"

namespace ferrule {

// The sizes of a tensor. A Shape is always valid: no size is negative, and their product cannot overflow.
class FERRULE_API Shape {
 public:
  static constexpr std::size_t kMaxRank = 16;
  // Bounds the product of the sizes that are not zero, so that byte offsets fit 63 bits with room to spare.
  static constexpr std::int64_t kMaxElements = std::int64_t{1} << 48;

  Shape() = default;  // a scalar
  Shape(std::initializer_list<std::int64_t> sizes) : Shape(std::span(sizes.begin(), sizes.size())) {}
  Shape(const std::vector<std::int64_t>& sizes) : Shape(std::span(sizes)) {}  // NOLINT(google-explicit-constructor)
  explicit Shape(std::span<const std::int64_t> sizes);

  std::size_t rank() const noexcept { return rank_; }
  std::int64_t element_count() const noexcept { return element_count_; }
  std::int64_t operator[](std::size_t axis) const {
    if (axis >= rank_) detail::throw_bad_index(axis, rank_);
    return sizes_[axis];
  }
  std::vector<std::int64_t> to_vector() const { return {begin(), end()}; }

  const std::int64_t* begin() const& noexcept { return sizes_.data(); }
  const std::int64_t* end() const& noexcept { return sizes_.data() + rank_; }
  void begin() const&& = delete;
  void end() const&& = delete;

  friend bool operator==(const Shape& a, const Shape& b) noexcept {
    if (a.rank_ != b.rank_) return false;
    for (std::size_t axis = 0; axis < a.rank_; ++axis) {
      if (a.sizes_[axis] != b.sizes_[axis]) return false;
    }
    return true;
  }

 private:
  std::size_t rank_ = 0;
  std::int64_t element_count_ = 1;
  std::array<std::int64_t, kMaxRank> sizes_{};
};

// "[1, 3, 224, 224]"
FERRULE_API std::string to_string(const Shape& shape);

}  // namespace ferrule
