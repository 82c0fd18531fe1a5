#include "cli/npy/header.h"

#include <algorithm>
#include <charconv>
#include <set>

#include "cli/npy/message.h"

namespace ferrule::cli {
namespace {

// Reads a Python literal such as {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }
class DictionaryReader {
 public:
  explicit DictionaryReader(std::string_view text) : rest_(text) {}

  NpyHeader read() {
    NpyHeader header;
    std::set<std::string_view> keys;
    read_list("{", "}", [&] {
      const std::string_view key = read_string();
      keys.insert(key);
      expect(":");
      if (key == "descr") {
        if (accept("[")) refuse("it holds a structured array; save each field as an array of its own");
        header.descr = read_string();
      } else if (key == "fortran_order") {
        header.fortran_order = accept("True");
        if (!header.fortran_order) expect("False");
      } else if (key == "shape") {
        header.shape = read_shape();
      } else {
        refuse("its header has the unknown key {}", quote(key));
      }
    });
    if (keys.size() != 3) refuse("its header lacks one of 'descr', 'fortran_order' and 'shape'");
    return header;
  }

 private:
  void skip_space() { rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size())); }

  bool accept(std::string_view token) {
    skip_space();
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  [[noreturn]] void fail(std::string_view expected) const {
    refuse("its header is damaged: expected {}, found {}", expected, quote(rest_.substr(0, 20)));
  }

  void expect(std::string_view token) {
    if (!accept(token)) fail(quote(token));
  }

  template <class ReadItem>
  void read_list(std::string_view open, std::string_view close, const ReadItem& read_item) {
    expect(open);
    while (!accept(close)) {
      read_item();
      if (!accept(",")) return expect(close);
    }
  }

  std::string_view read_string() {
    const char mark = accept("'") ? '\'' : accept("\"") ? '"' : '\0';
    const std::size_t end = rest_.find(mark);
    if (mark == '\0' || end == std::string_view::npos) fail("a string");
    const std::string_view text = rest_.substr(0, end);
    rest_.remove_prefix(end + 1);
    return text;
  }

  Shape read_shape() {
    std::vector<std::int64_t> sizes;
    read_list("(", ")", [&] {
      if (sizes.size() == Shape::kMaxRank) refuse("it has more than {} dimensions", Shape::kMaxRank);
      const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), sizes.emplace_back());
      if (error != std::errc() || sizes.back() < 0) fail("a size");
      rest_.remove_prefix(end - rest_.data());
      accept("L");  // Python 2 wrote (2L, 3L)
    });
    try {
      return sizes;
    } catch (const LimitError& error) {
      refuse("its header is damaged: {}", error.what());
    }
  }

  std::string_view rest_;
};

std::string_view take(std::string_view& file, std::size_t count) {
  if (file.size() < count) refuse("it is truncated: it ends inside its header");
  const std::string_view front = file.substr(0, count);
  file.remove_prefix(count);
  return front;
}

}  // namespace

NpyHeader take_npy_header(std::string_view& file) {
  if (!file.starts_with(kNpyMagic)) refuse("it is not a .npy file: it starts with {}", quote(file.substr(0, 20)));
  file.remove_prefix(kNpyMagic.size());
  const int version = static_cast<unsigned char>(take(file, 2)[0]);
  if (version < 1 || version > 3) refuse("it has version {} of the .npy format; expected 1, 2 or 3", version);

  std::size_t length = 0;
  const std::string_view little_endian = take(file, version == 1 ? 2 : 4);
  for (std::size_t i = 0; i < little_endian.size(); ++i) {
    length |= std::size_t{static_cast<unsigned char>(little_endian[i])} << (8 * i);
  }
  return DictionaryReader(take(file, length)).read();
}

std::string npy_header_bytes(std::string_view descr, const Shape& shape) {
  std::string sizes;
  for (const std::int64_t size : shape) sizes += fmt::format("{}, ", size);
  std::string text = fmt::format("{{'descr': '{}', 'fortran_order': False, 'shape': ({}), }}", descr, sizes);

  // The elements start at a multiple of 64 bytes, after the magic, the version, the length, the text and a newline.
  constexpr std::size_t kAlignment = 64;
  text.append(kAlignment - 1 - (kNpyMagic.size() + 4 + text.size()) % kAlignment, ' ') += '\n';
  const auto byte = [](std::size_t number) { return static_cast<char>(number & 0xff); };
  return std::string(kNpyMagic) + byte(1) + byte(0) + byte(text.size()) + byte(text.size() >> 8) + text;
}

}  // namespace ferrule::cli
