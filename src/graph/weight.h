#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>

#include "base/digest.h"
#include "base/tensor.h"

namespace ferrule {

// A constant up to this size is read with the model, and is not worth sharing between sessions.
constexpr size_t kLargestSmallConstant = size_t{64} << 10;

// The contents of a constant: a tensor in memory, or bytes in a file that are read when they are needed. Copies are
// cheap, and several threads may read one at once. Reading the same bytes twice gives the same result or an error.
class Weight {
 public:
  // Fills `into` with the packed bytes from `offset` on.
  using Reader = std::function<void(std::uint64_t offset, std::span<std::byte> into)>;

  Weight(const Tensor& tensor = Tensor());  // NOLINT(google-explicit-constructor)
  // Not for strings.
  Weight(DType dtype, const Shape& shape, Reader reader);

  DType dtype() const { return dtype_; }
  const Shape& shape() const { return shape_; }
  int64_t size() const { return shape_.element_count(); }
  // As a Tensor, where 4-bit elements take a byte each.
  size_t byte_size() const { return static_cast<size_t>(size()) * element_size(dtype_); }
  // As in an ONNX file, where two 4-bit elements share a byte, the first in its low bits.
  std::uint64_t packed_size() const;
  bool is_in_memory() const;

  // The same elements under another shape of the same size. It reads nothing.
  Weight reshaped(const Shape& shape) const;

  // These keep no copy. What they give of a weight that is in memory shares that memory, and must not be written.
  Tensor load() const;
  // A band along the first axis, so that a large matrix can be packed with little extra memory.
  Tensor rows(int64_t first, int64_t count) const;
  // The elements from position `first` on, as many as `into` has.
  void read(int64_t first, const TensorView& into) const;
  void read_packed(std::uint64_t offset, std::span<std::byte> into) const;

  // Of the type, the shape and every element. It reads only the parts that have not been read before.
  Digest digest() const;
  // The same for the first few kilobytes alone, which tells most weights apart.
  Digest prefix_digest() const;

 private:
  class Contents;

  Digest with_type_and_shape(const Digest& contents) const;

  DType dtype_;
  Shape shape_;
  std::shared_ptr<Contents> contents_;
};

}  // namespace ferrule
