#include "ops/text/unicode.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>

#include "base/error.h"

namespace ferrule {
namespace {

constexpr std::int32_t kSharpS = 0xDF;
constexpr std::int32_t kDottedCapitalI = 0x130;
constexpr std::int32_t kDotlessI = 0x131;

std::int32_t to_case(std::int32_t code, LetterCase letter_case, bool is_turkic) {
  if (letter_case == LetterCase::Lower) return is_turkic && code == 'I' ? kDotlessI : utf8proc_tolower(code);
  // Unicode's simple mapping leaves the sharp s alone, though some versions of utf8proc do not.
  if (code == kSharpS) return code;
  return is_turkic && code == 'i' ? kDottedCapitalI : utf8proc_toupper(code);
}

bool is_ascii(std::string_view text) {
  unsigned bits = 0;
  for (const char letter : text) bits |= static_cast<unsigned char>(letter);
  return bits < 0x80;
}

}  // namespace

Character first_character(std::string_view text) {
  if (static_cast<unsigned char>(text.front()) < 0x80) return {text.front(), 1};
  std::int32_t code = 0;
  const auto size = utf8proc_iterate(reinterpret_cast<const utf8proc_uint8_t*>(text.data()), std::ssize(text), &code);
  return size > 0 ? Character{code, static_cast<size_t>(size)} : Character{-1, 1};
}

bool is_utf8(std::string_view text) {
  if (is_ascii(text)) return true;
  while (!text.empty()) {
    const Character character = first_character(text);
    if (character.code < 0) return false;
    text.remove_prefix(character.size);
  }
  return true;
}

void check_utf8(std::string_view text) {
  if (!is_utf8(text)) fail(ErrorCode::InvalidArgument, "expected UTF-8 text, found {}", quote(text));
}

size_t count_characters(std::string_view text) {
  return static_cast<size_t>(std::ranges::count_if(text, [](unsigned char byte) { return (byte & 0xC0U) != 0x80; }));
}

bool is_space(std::int32_t code) {
  if (code < 0xA0) return code == ' ' || (code >= '\t' && code <= '\r') || code == 0x85;
  const utf8proc_category_t category = utf8proc_category(code);
  return category == UTF8PROC_CATEGORY_ZS || category == UTF8PROC_CATEGORY_ZL || category == UTF8PROC_CATEGORY_ZP;
}

std::string with_case(std::string_view text, LetterCase letter_case, bool is_turkic) {
  if (letter_case == LetterCase::Unchanged) return std::string(text);
  if (!is_turkic && is_ascii(text)) {
    std::string ascii(text);
    const char first = letter_case == LetterCase::Lower ? 'A' : 'a';
    for (char& letter : ascii)
      letter = static_cast<char>(letter >= first && letter < first + 26 ? letter ^ ('a' - 'A') : letter);
    return ascii;
  }
  check_utf8(text);
  std::string result;
  result.reserve(text.size());
  while (!text.empty()) {
    const Character character = first_character(text);
    std::array<utf8proc_uint8_t, 4> bytes{};
    const auto size = utf8proc_encode_char(to_case(character.code, letter_case, is_turkic), bytes.data());
    result.append(reinterpret_cast<const char*>(bytes.data()), static_cast<size_t>(size));
    text.remove_prefix(character.size);
  }
  return result;
}

}  // namespace ferrule
