#include "cli/npy/npy.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <cstring>
#include <optional>

#include "cli/npy/header.h"
#include "cli/npy/message.h"

namespace ferrule::cli {
namespace {

static_assert(std::endian::native == std::endian::little);

struct NumberType {
  char kind;
  DType dtype;
};

constexpr NumberType kNumberTypes[] = {
    {'b', DType::Bool},      {'i', DType::Int8},       {'i', DType::Int16},   {'i', DType::Int32},
    {'i', DType::Int64},     {'u', DType::UInt8},      {'u', DType::UInt16},  {'u', DType::UInt32},
    {'u', DType::UInt64},    {'f', DType::Float16},    {'f', DType::Float32}, {'f', DType::Float64},
    {'c', DType::Complex64}, {'c', DType::Complex128},
};
constexpr std::size_t kCodePointBytes = 4;

// How a file stores one element.
struct Element {
  DType dtype = DType::String;
  char kind = 0;
  std::size_t bytes = 0;
  std::size_t word_bytes = 1;  // the unit that the byte order applies to
  bool big_endian = false;
};

Element parse_descr(std::string_view descr) {
  std::string_view rest = descr;
  const bool big_endian = rest.starts_with('>');
  if (rest.find_first_of("<>|=") == 0) rest.remove_prefix(1);
  if (rest.starts_with('O')) {
    refuse("it holds pickled Python objects, which ferrule does not load; save it with astype(str) or a number type");
  }

  std::uint32_t size = 0;
  const char* end = rest.data() + rest.size();
  if (rest.size() > 1 && std::from_chars(rest.data() + 1, end, size).ptr == end && size > 0) {
    const char kind = rest.front();
    if (kind == 'S') return {DType::String, kind, size, 1, false};
    if (kind == 'U') return {DType::String, kind, size * kCodePointBytes, kCodePointBytes, big_endian};
    for (const NumberType& type : kNumberTypes) {
      if (type.kind == kind && element_size(type.dtype) == size) {
        return {type.dtype, kind, size, kind == 'c' ? size / 2 : size, big_endian};
      }
    }
    if (kind == 'V') refuse("it holds raw records ({}), as NumPy saves bfloat16; save it as float32", quote(descr));
  }
  refuse("its element type {} has no equivalent in ONNX", quote(descr));
}

void swap_words(char* data, std::size_t bytes, const Element& element) {
  if (!element.big_endian) return;
  for (std::size_t at = 0; at < bytes; at += element.word_bytes)
    std::reverse(data + at, data + at + element.word_bytes);
}

std::string parse_string(std::string_view stored, const Element& element) {
  std::string text;
  if (element.kind == 'S') {
    text = stored;
  } else {
    for (std::size_t at = 0; at < stored.size(); at += kCodePointBytes) {
      std::array<char, kCodePointBytes> word{};
      stored.copy(word.data(), word.size(), at);
      swap_words(word.data(), word.size(), element);
      const auto code_point = std::bit_cast<utf8proc_int32_t>(word);
      if (!utf8proc_codepoint_valid(code_point)) {
        refuse("a string holds U+{:X}, which is not a character", static_cast<std::uint32_t>(code_point));
      }
      text.append(word.data(), utf8proc_encode_char(code_point, reinterpret_cast<utf8proc_uint8_t*>(word.data())));
    }
  }
  text.erase(text.find_last_not_of('\0') + 1);  // NumPy pads with zeros
  return text;
}

// Where the file keeps the element that row-major order puts at `index`.
std::size_t stored_position(std::size_t index, const NpyHeader& header) {
  if (!header.fortran_order) return index;
  std::size_t position = 0;
  for (std::size_t axis = header.shape.rank(); axis-- > 0;) {
    const auto size = static_cast<std::size_t>(header.shape[axis]);
    position = position * size + index % size;
    index /= size;
  }
  return position;
}

std::string_view as_text(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

std::optional<std::string> to_utf32(std::string_view text) {
  std::string words;
  while (!text.empty()) {
    utf8proc_int32_t code_point = 0;
    const auto used = utf8proc_iterate(reinterpret_cast<const utf8proc_uint8_t*>(text.data()),
                                       static_cast<utf8proc_ssize_t>(text.size()), &code_point);
    if (used < 0) return std::nullopt;
    words.append(reinterpret_cast<const char*>(&code_point), kCodePointBytes);
    text.remove_prefix(used);
  }
  return words;
}

std::string strings_to_npy(const Tensor& tensor) {
  std::vector<std::string> items = tensor.values<std::string>().to_vector();
  const bool unicode = std::ranges::all_of(items, [](const std::string& item) { return to_utf32(item).has_value(); });
  std::size_t width = unicode ? kCodePointBytes : 1;
  for (std::string& item : items) {
    if (unicode) item = *to_utf32(item);
    width = std::max(width, item.size());
  }
  const std::string descr = unicode ? fmt::format("<U{}", width / kCodePointBytes) : fmt::format("|S{}", width);
  std::string file = npy_header_bytes(descr, tensor.shape());
  for (const std::string& item : items) file.append(item).append(width - item.size(), '\0');
  return file;
}

const NumberType* find_number_type(DType dtype) {
  const auto* found = std::ranges::find(kNumberTypes, dtype, &NumberType::dtype);
  return found == std::end(kNumberTypes) ? nullptr : found;
}

}  // namespace

bool starts_like_npy(std::span<const std::byte> bytes) {
  return as_text(bytes).starts_with(kNpyMagic);
}

Tensor parse_npy(std::span<const std::byte> bytes) {
  std::string_view data = as_text(bytes);
  const NpyHeader header = take_npy_header(data);
  const Element element = parse_descr(header.descr);
  const auto count = static_cast<std::size_t>(header.shape.element_count());
  if (count > data.size() / element.bytes) {
    refuse("it is truncated: expected {} elements, found {}", count, data.size() / element.bytes);
  }
  if (const std::size_t extra = data.size() - count * element.bytes; extra > 0) {
    refuse("{} more bytes follow its array; save one array to a .npy file, or several with numpy.savez", extra);
  }

  Tensor tensor(element.dtype, header.shape);
  const auto stored = [&](std::size_t index) {
    return data.substr(stored_position(index, header) * element.bytes, element.bytes);
  };
  if (element.dtype == DType::String) {
    auto* strings = tensor.data<std::string>();
    for (std::size_t i = 0; i < count; ++i) strings[i] = parse_string(stored(i), element);
    return tensor;
  }

  auto* target = static_cast<char*>(tensor.raw_data());
  if (header.fortran_order) {
    for (std::size_t i = 0; i < count; ++i) std::ranges::copy(stored(i), target + i * element.bytes);
  } else {
    std::ranges::copy(data, target);
  }
  swap_words(target, data.size(), element);
  // NumPy takes any byte but zero as true; a C++ bool must be 0 or 1.
  if (element.dtype == DType::Bool) std::transform(target, target + count, target, [](char byte) { return byte != 0; });
  return tensor;
}

bool numpy_has(DType dtype) {
  return dtype == DType::String || find_number_type(dtype) != nullptr;
}

std::string to_npy(const Tensor& tensor) {
  if (tensor.dtype() == DType::String) return strings_to_npy(tensor);
  const NumberType* type = find_number_type(tensor.dtype());
  if (type == nullptr) refuse("NumPy has no {}", to_string(tensor.dtype()));
  std::string file = npy_header_bytes(fmt::format("<{}{}", type->kind, element_size(type->dtype)), tensor.shape());
  file += std::string_view(static_cast<const char*>(tensor.raw_data()), tensor.byte_size());
  return file;
}

}  // namespace ferrule::cli
