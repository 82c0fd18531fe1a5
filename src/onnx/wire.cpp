#include "onnx/wire.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <protozero/varint.hpp>

namespace ferrule::onnx {

static_assert(std::endian::native == std::endian::little, "tensors are read as they lie in the file");

Source::Source(const GivenBytes& bytes)
    : reader_(bytes.reader),
      size_(bytes.size),
      window_(reinterpret_cast<const char*>(bytes.memory.data()), bytes.memory.size()) {}

Source::Source(const std::filesystem::path& path) : file_(path), size_(file_->size()) {}

bool Source::is_in_window(Extent extent) const {
  return extent.offset >= window_offset_ && extent.offset + extent.size <= window_offset_ + window_.size();
}

void Source::fetch(uint64_t offset, std::span<std::byte> into) const {
  if (file_) return file_->read(offset, into);
  if (reader_) return reader_(offset, into);
  std::memcpy(into.data(), window_.data() + offset, into.size());
}

std::string_view Source::peek(Extent extent, size_t most) {
  extent.size = std::min<uint64_t>(extent.size, most);
  if (!is_in_window(extent)) {
    window_ = {};
    buffer_.resize(std::min<uint64_t>(kWindowBytes, size_ - extent.offset));
    fetch(extent.offset, std::as_writable_bytes(std::span(buffer_)));
    window_ = buffer_;
    window_offset_ = extent.offset;
  }
  return window_.substr(extent.offset - window_offset_, extent.size);
}

void Source::read(Extent extent, void* into) {
  if (extent.size == 0) return;
  if (extent.size <= kWindowBytes || is_in_window(extent)) {
    std::memcpy(into, peek(extent, extent.size).data(), extent.size);
  } else {
    fetch(extent.offset, {static_cast<std::byte*>(into), static_cast<size_t>(extent.size)});
  }
}

void Source::read_unchanged(uint64_t offset, std::span<std::byte> into) const {
  fetch(offset, into);
  if (file_) file_->check_version(file_->version());
}

std::optional<std::string_view> recognize_other_content(Source& source) {
  const std::string_view head = source.peek({0, source.size()}, 512);
  if (head.starts_with("PK\3\4")) return "it is a zip archive, as PyTorch's checkpoints are; unpack or export it first";
  if (head.starts_with("\x1f\x8b")) return "it is compressed with gzip; unpack it first";
  if (head.find("ORTM") == 4)
    return "it is in ONNX Runtime's own .ort format, which can be run but not edited; use the .onnx file that it came "
           "from";
  const std::string_view text = head.substr(std::min(head.find_first_not_of(" \t\r\n\xEF\xBB\xBF"), head.size()));
  if (text.starts_with("version https://git-lfs"))
    return "it is a Git LFS pointer; fetch the real file with `git lfs pull`";
  if (text.starts_with('<') && text.find('>') != std::string_view::npos && text.find('\0') == std::string_view::npos) {
    return "it is a web page (HTML or XML); download the raw file instead";
  }
  return std::nullopt;
}

bool Message::next() {
  if (rest_.size == 0) return false;
  const uint64_t key = take_varint(rest_);
  if (key < 8 || key > UINT32_MAX) fail_malformed("a field has no valid number");
  field_ = static_cast<std::uint32_t>(key >> 3U);
  type_ = static_cast<WireType>(key & 7U);
  uint64_t size = 0;
  switch (type_) {
    case WireType::varint: varint_ = take_varint(rest_); break;
    case WireType::fixed32: size = 4; break;
    case WireType::fixed64: size = 8; break;
    case WireType::length_delimited: size = take_varint(rest_); break;
    default: fail_malformed("a field has no valid wire type");
  }
  if (size > rest_.size) fail_overrun(size - rest_.size);
  payload_ = {rest_.offset, size};
  rest_ = {rest_.offset + size, rest_.size - size};
  return true;
}

bool Message::next(std::uint32_t wanted_field) {
  while (next()) {
    if (field_ == wanted_field) return true;
  }
  return false;
}

int64_t Message::integer() const {
  expect(WireType::varint);
  return static_cast<int64_t>(varint_);
}

float Message::real() const {
  expect(WireType::fixed32);
  float value = 0;
  source_->read(payload_, &value);
  return value;
}

std::string Message::text() const {
  std::string value(bytes().size, '\0');
  source_->read(payload_, value.data());
  return value;
}

Extent Message::bytes() const {
  expect(WireType::length_delimited);
  return payload_;
}

void Message::for_each_integer(FunctionRef<void(int64_t)> visit) const {
  if (type_ == WireType::varint) return visit(integer());
  for (Extent packed = bytes(); packed.size > 0;) visit(static_cast<int64_t>(take_varint(packed)));
}

void Message::append_integers(std::vector<int64_t>& to) const {
  for_each_integer([&](int64_t value) { to.push_back(value); });
}

Extent Message::fixed_elements(size_t width) const {
  if (type_ != WireType::length_delimited) expect(width == 4 ? WireType::fixed32 : WireType::fixed64);
  if (payload_.size % width != 0) fail_malformed("a list of numbers ends inside one");
  return payload_;
}

// Most varints are one byte, and a tree ensemble has millions.
inline uint64_t Message::take_varint(Extent& from) const {
  const std::uint8_t* first = from.size > 0 ? source_->find_in_window(from.offset) : nullptr;
  if (first == nullptr || *first >= 0x80) return take_any_varint(from);
  from = {from.offset + 1, from.size - 1};
  return *first;
}

uint64_t Message::take_any_varint(Extent& from) const {
  const std::string_view bytes = source_->peek(from, protozero::max_varint_length);
  const char* position = bytes.data();
  try {
    const uint64_t value = protozero::decode_varint(&position, bytes.data() + bytes.size());
    const auto used = static_cast<uint64_t>(position - bytes.data());
    from = {from.offset + used, from.size - used};
    return value;
  } catch (const protozero::end_of_buffer_exception&) {
    fail_overrun(1);
  } catch (const protozero::varint_too_long_exception&) {
    fail_malformed("a number is too long");
  }
}

void Message::expect(WireType type) const {
  if (type_ != type) fail_malformed(format_text("field {} has the wrong wire type", field_));
}

void Message::fail_overrun(uint64_t missing) const {
  // Random bytes overrun too. Models and tensors begin with field 1, as a varint.
  const bool is_truncated = whole_.size == source_->size() && source_->peek(whole_, 1) == "\x08";
  if (!is_truncated) fail_malformed("a field is longer than its message");
  fail(ErrorCode::InvalidFormat,
       "the file is truncated, as by an incomplete download: it has {} bytes and needs at least {} more (Protobuf "
       "parsing failed)",
       whole_.size, missing);
}

void Message::fail_malformed(std::string_view what) const {
  fail(ErrorCode::InvalidFormat, "it is not an ONNX file, or it is damaged (Protobuf parsing failed near byte {}: {})",
       rest_.offset, what);
}

}  // namespace ferrule::onnx
