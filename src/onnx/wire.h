// Protobuf's wire format, read from memory or through a small window on a file.
#pragma once

#include <optional>
#include <protozero/types.hpp>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/checked.h"
#include "base/file.h"
#include "base/function_ref.h"
#include "onnx/given_bytes.h"

namespace ferrule::onnx {

using std::uint64_t;

// Some bytes of a Source.
struct Extent {
  uint64_t offset = 0;
  uint64_t size = 0;
};

class Source {
 public:
  static constexpr size_t kWindowBytes = 16384;

  explicit Source(const GivenBytes& bytes);
  explicit Source(const std::filesystem::path& path);

  uint64_t size() const { return size_; }
  // The start of `extent`, up to `most` <= kWindowBytes of it. It is valid until the next call.
  std::string_view peek(Extent extent, size_t most);
  // Null where it would take a read.
  const std::uint8_t* find_in_window(uint64_t offset) const {
    const uint64_t position = offset - window_offset_;
    return position < window_.size() ? reinterpret_cast<const std::uint8_t*>(&window_[position]) : nullptr;
  }
  // Large extents go from the file straight to `into`.
  void read(Extent extent, void* into);
  // The same for any thread. It fails if the file has been written to since it was opened.
  void read_unchanged(uint64_t offset, std::span<std::byte> into) const;
  // Null for given bytes.
  const InputFile* file() const { return file_ ? &*file_ : nullptr; }

 private:
  bool is_in_window(Extent extent) const;
  void fetch(uint64_t offset, std::span<std::byte> into) const;

  std::optional<InputFile> file_;
  GivenBytes::Reader reader_;
  uint64_t size_;
  std::string buffer_;
  std::string_view window_;
  uint64_t window_offset_ = 0;
};

// A sentence on what the bytes are, where they are something that people mistake for a model or for its weights.
std::optional<std::string_view> recognize_other_content(Source& source);

// Walks a message's fields. Reading a field as another wire type than it has is an InvalidFormat error.
class Message {
 public:
  explicit Message(Source& source) : Message(source, {0, source.size()}) {}
  Message(Source& source, Extent extent) : source_(&source), whole_(extent), rest_(extent) {}

  // All of the message, however far it has been read.
  Extent whole() const { return whole_; }
  Source& source() const { return *source_; }

  bool next();
  bool next(std::uint32_t wanted_field);
  std::uint32_t field() const { return field_; }

  int64_t integer() const;
  float real() const;
  std::string text() const;
  Extent bytes() const;
  Message message() const { return {*source_, bytes()}; }

  // The elements that this field adds to a repeated one, packed or not.
  void for_each_integer(FunctionRef<void(int64_t)> visit) const;
  void append_integers(std::vector<int64_t>& to) const;
  // The same for floats (4 bytes wide) and doubles (8).
  Extent fixed_elements(size_t width) const;

 private:
  using WireType = protozero::pbf_wire_type;

  inline uint64_t take_varint(Extent& from) const;
  uint64_t take_any_varint(Extent& from) const;
  void expect(WireType type) const;
  [[noreturn]] void fail_overrun(uint64_t missing) const;
  [[noreturn]] void fail_malformed(std::string_view what) const;

  Source* source_;
  Extent whole_;
  Extent rest_;
  std::uint32_t field_ = 0;
  WireType type_ = WireType::unknown;
  uint64_t varint_ = 0;
  Extent payload_;
};

}  // namespace ferrule::onnx
