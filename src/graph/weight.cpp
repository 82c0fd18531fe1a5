#include "graph/weight.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <optional>
#include <vector>

#include "base/brief_lock.h"

namespace ferrule {
namespace {

using std::uint64_t;

// Contents are hashed in chunks, so that any part can be checked against an earlier read of it.
constexpr uint64_t kChunkBytes = 16384;
// A read of this many chunks is still in the cache when it is hashed.
constexpr uint64_t kChunksOfARead = 16;
constexpr uint64_t kBytesOfARead = kChunksOfARead * kChunkBytes;

// Packs the bytes from `offset` on of a tensor whose elements have fewer than 8 bits.
void pack_bits(const TensorView& tensor, uint64_t bits, uint64_t offset, std::span<std::byte> into) {
  const auto count = static_cast<uint64_t>(tensor.size());
  for (std::byte& byte : into) {
    const uint64_t first_bit = 8 * offset++;
    unsigned pair = 0;  // the byte before this one, and this one
    for (uint64_t index = first_bit / bits; index < count && index * bits < first_bit + 8; ++index) {
      const unsigned element = std::to_integer<unsigned>(tensor.bytes()[index]) & ((1U << bits) - 1);
      pair |= element << (index * bits + 8 - first_bit);
    }
    byte = static_cast<std::byte>(pair >> 8U);
  }
}

// `packed` has one byte more than the elements need.
void unpack_bits(const std::byte* packed, uint64_t first_bit, uint64_t bits, std::span<std::byte> into) {
  for (std::byte& element : into) {
    const std::byte* at = packed + first_bit / 8;
    const unsigned pair = std::to_integer<unsigned>(at[0]) | std::to_integer<unsigned>(at[1]) << 8U;
    element = static_cast<std::byte>((pair >> (first_bit % 8)) & ((1U << bits) - 1));
    first_bit += bits;
  }
}

Digest digest_of_strings(const TensorView& tensor) {
  std::vector<Digest> parts;
  for (const std::string& text : tensor.span<std::string>()) parts.push_back(digest_of(std::as_bytes(std::span(text))));
  return digest_of(parts);
}

}  // namespace

// The packed bytes and their digests, whatever the shape.
class Weight::Contents {
 public:
  Contents(uint64_t size, const Tensor& tensor) : size_(size), tensor_(tensor) {}
  Contents(uint64_t size, Reader reader) : size_(size), reader_(std::move(reader)) {}

  const std::optional<Tensor>& tensor() const { return tensor_; }

  void read(uint64_t offset, std::span<std::byte> into) {
    if (tensor_) return read_tensor(offset, into);
    std::vector<std::byte> edge;
    while (!into.empty()) {
      const uint64_t skipped = offset % kChunkBytes;
      const uint64_t whole = offset + into.size() == size_ ? into.size() : into.size() / kChunkBytes * kChunkBytes;
      uint64_t count = std::min(whole, kBytesOfARead);
      if (skipped == 0 && count > 0) {
        read_chunks(offset, into.first(count));
      } else {
        edge.resize(std::min(kChunkBytes, size_ - (offset - skipped)));
        read_chunks(offset - skipped, edge);
        count = std::min<uint64_t>(into.size(), edge.size() - skipped);
        std::memcpy(into.data(), edge.data() + skipped, count);
      }
      offset += count;
      into = into.subspan(count);
    }
  }

  Digest digest() {
    if (const BriefLock lock; digest_) return *digest_;
    const Digest found = digest_of_first(chunk_count());
    const BriefLock lock;
    digest_ = found;
    return found;
  }

  Digest digest_of_first(uint64_t chunks) {
    if (tensor_ && tensor_->dtype() == DType::String) return digest_of_strings(*tensor_);
    std::vector<Digest> parts(std::min(chunks, chunk_count()));
    const uint64_t end = std::min(size_, parts.size() * kChunkBytes);
    std::vector<std::byte> buffer;
    for (uint64_t chunk = 0; chunk < parts.size(); ++chunk) {
      const uint64_t offset = chunk * kChunkBytes;
      if (tensor_) {
        buffer.resize(std::min(kChunkBytes, end - offset));
        read_tensor(offset, buffer);
        parts[chunk] = digest_of(buffer);
        continue;
      }
      std::optional<Digest> seen = seen_digest(chunk);
      if (!seen) {
        buffer.resize(std::min(kBytesOfARead, end - offset));
        read_chunks(offset, buffer);
        seen = seen_digest(chunk);
      }
      parts[chunk] = seen.value();
    }
    return digest_of(parts);
  }

 private:
  uint64_t chunk_count() const { return (size_ + kChunkBytes - 1) / kChunkBytes; }

  std::optional<Digest> seen_digest(uint64_t chunk) const {
    const BriefLock lock;
    return seen_.empty() ? std::nullopt : seen_[chunk];
  }

  void read_tensor(uint64_t offset, std::span<std::byte> into) const {
    const TensorView view = tensor_.value();
    const auto bits = static_cast<uint64_t>(stored_bits(view.dtype));
    if (bits < 8) return pack_bits(view, bits, offset, into);
    std::copy_n(view.bytes() + offset, into.size(), into.data());
  }

  // Reads up to kChunksOfARead whole chunks. The first read of a chunk notes its digest, and later ones must agree. So
  // what is packed from a weight always belongs to that weight's digest, even if the file is being overwritten.
  void read_chunks(uint64_t offset, std::span<std::byte> into) {
    reader_(offset, into);
    std::array<Digest, kChunksOfARead> found;
    size_t count = 0;
    for (uint64_t first = 0; first < into.size(); first += kChunkBytes) {
      found.at(count++) = digest_of(into.subspan(first, std::min<uint64_t>(kChunkBytes, into.size() - first)));
    }
    if (!agrees_with_seen(offset / kChunkBytes, std::span(found).first(count))) {
      fail(ErrorCode::FileAccess, "the model's weights changed while it was being loaded");
    }
  }

  bool agrees_with_seen(uint64_t chunk, std::span<const Digest> digests) {
    const BriefLock lock;
    seen_.resize(chunk_count());
    for (const Digest& digest : digests) {
      std::optional<Digest>& seen = seen_[chunk++];
      if (seen.value_or(digest) != digest) return false;
      seen = digest;
    }
    return true;
  }

  const uint64_t size_;
  const std::optional<Tensor> tensor_;
  const Reader reader_;
  // Under BriefLock.
  std::vector<std::optional<Digest>> seen_;
  std::optional<Digest> digest_;
};

Weight::Weight(const Tensor& tensor)
    : dtype_(tensor.dtype()), shape_(tensor.shape()), contents_(std::make_shared<Contents>(packed_size(), tensor)) {}

Weight::Weight(DType dtype, const Shape& shape, Reader reader)
    : dtype_(dtype), shape_(shape), contents_(std::make_shared<Contents>(packed_size(), std::move(reader))) {}

uint64_t Weight::packed_size() const {
  return static_cast<uint64_t>(ceil_divide(size() * stored_bits(dtype_), 8));
}

bool Weight::is_in_memory() const {
  return contents_->tensor().has_value();
}

Weight Weight::reshaped(const Shape& shape) const {
  require(shape.element_count() == size(), "cannot view {}{} as {}", dtype_, shape_, shape);
  Weight view = *this;
  view.shape_ = shape;
  return view;
}

Tensor Weight::load() const {
  if (const std::optional<Tensor>& tensor = contents_->tensor()) return tensor->reshaped(shape_);
  const Tensor tensor = allocate_tensor(dtype_, shape_);
  read(0, tensor);
  return tensor;
}

Tensor Weight::rows(int64_t first, int64_t count) const {
  require(shape_.rank() > 0 && first >= 0 && count >= 0 && count <= shape_[0] - first,
          "a weight of shape {} has no {} rows from {} on", shape_, count, first);
  std::vector<int64_t> sizes = shape_.to_vector();
  sizes[0] = count;
  const int64_t start = count > 0 ? size() / shape_[0] * first : 0;
  if (const std::optional<Tensor>& tensor = contents_->tensor()) {
    std::byte* const band = TensorView(*tensor).bytes() + static_cast<size_t>(start) * element_size(dtype_);
    return TensorAccess::adopt(dtype_, sizes, {TensorAccess::memory(*tensor), band});
  }
  const Tensor band = allocate_tensor(dtype_, sizes);
  read(start, band);
  return band;
}

void Weight::read(int64_t first, const TensorView& into) const {
  require(into.dtype == dtype_ && first >= 0 && into.size() <= size() - first,
          "cannot read {} from position {} of {}{}", into, first, dtype_, shape_);
  const auto start = static_cast<uint64_t>(first);
  if (const std::optional<Tensor>& tensor = contents_->tensor()) {
    return copy_elements(dtype_, TensorView(*tensor).bytes() + start * element_size(dtype_), into.memory, into.size());
  }
  const std::span bytes(into.bytes(), into.byte_size());
  const auto bits = static_cast<uint64_t>(stored_bits(dtype_));
  if (bits >= 8) {
    contents_->read(start * element_size(dtype_), bytes);
    if (dtype_ != DType::Bool) return;
    for (std::byte& byte : bytes) byte = static_cast<std::byte>(byte != std::byte{0});
    return;
  }
  std::vector<std::byte> packed;
  for (uint64_t done = 0; done < bytes.size(); done += 2 * kBytesOfARead) {
    const std::span part = bytes.subspan(done, std::min<uint64_t>(2 * kBytesOfARead, bytes.size() - done));
    const uint64_t first_bit = (start + done) * bits;
    const uint64_t count = (first_bit % 8 + part.size() * bits + 7) / 8;
    packed.resize(count + 1);
    contents_->read(first_bit / 8, std::span(packed).first(count));
    unpack_bits(packed.data(), first_bit % 8, bits, part);
  }
}

void Weight::read_packed(uint64_t offset, std::span<std::byte> into) const {
  require(offset <= packed_size() && into.size() <= packed_size() - offset, "{}{} has no {} bytes from {} on", dtype_,
          shape_, into.size(), offset);
  if (!into.empty()) contents_->read(offset, into);
}

Digest Weight::with_type_and_shape(const Digest& contents) const {
  std::vector<uint64_t> words{contents.low, contents.high, static_cast<uint64_t>(dtype_)};
  words.insert(words.end(), shape_.begin(), shape_.end());
  return digest_of(std::as_bytes(std::span(words)));
}

Digest Weight::digest() const {
  return with_type_and_shape(contents_->digest());
}

Digest Weight::prefix_digest() const {
  return with_type_and_shape(contents_->digest_of_first(1));
}

}  // namespace ferrule
