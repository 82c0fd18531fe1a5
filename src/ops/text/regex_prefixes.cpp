#include "ops/text/regex_prefixes.h"

#include <algorithm>

#include "ops/text/unicode.h"

namespace ferrule {
namespace {

// Each of these gives the length of something that `text` starts with.

size_t through(std::string_view text, size_t found) {
  return found == std::string_view::npos ? text.size() : found + 1;
}

size_t escape_length(std::string_view text) {
  if (text.size() < 3) return text.size();
  const char kind = text[1];
  if (kind == 'p' || kind == 'P' || kind == 'x') {
    return text[2] == '{' ? through(text, text.find('}')) : std::min<size_t>(kind == 'x' ? 4 : 3, text.size());
  }
  const std::string_view octal = text.substr(1, 3);
  return 1 + std::max<size_t>(1, std::min(octal.find_first_not_of("01234567"), octal.size()));
}

size_t class_length(std::string_view text) {
  const size_t first = text.starts_with("[^") ? 2 : 1;
  size_t at = first;
  // A bracket that comes first is a member.
  while (at < text.size() && (text[at] != ']' || at == first)) {
    const size_t name_end = text.substr(at).starts_with("[:") ? text.find(":]", at + 2) : std::string_view::npos;
    at = name_end != std::string_view::npos ? name_end + 2 : at + (text[at] == '\\' ? 2 : 1);
  }
  return std::min(at + 1, text.size());
}

// Of what groups, repeats or chooses. 0 where `text` starts with an item.
size_t operator_length(std::string_view text) {
  if (text.starts_with("(?")) return through(text, text.find_first_of(":)>"));
  if (text.front() != '{') return std::string_view("()|*+?").find(text.front()) != std::string_view::npos ? 1 : 0;
  // A brace that opens no count stands for itself.
  const size_t end = text.find_first_not_of("0123456789,", 1);
  const bool is_count = end != std::string_view::npos && text[end] == '}' && end > 1 && text[1] != ',';
  return is_count ? end + 1 : 0;
}

}  // namespace

std::string with_prefixes(std::string_view pattern) {
  std::string result;
  const auto take = [&](size_t length, std::string_view before, std::string_view after) {
    result.append(before).append(pattern.substr(0, length)).append(after);
    pattern.remove_prefix(length);
  };
  bool is_quoted = false;
  while (!pattern.empty()) {
    if (pattern.starts_with(is_quoted ? "\\E" : "\\Q")) {
      is_quoted = !is_quoted;
      pattern.remove_prefix(2);
    } else if (is_quoted) {
      take(first_character(pattern).size, "(?:\\Q", "\\E|\\z)");
    } else if (const size_t length = operator_length(pattern); length > 0) {
      take(length, "", "");
    } else {
      take(pattern.front() == '\\'  ? escape_length(pattern)
           : pattern.front() == '[' ? class_length(pattern)
                                    : first_character(pattern).size,
           "(?:", "|\\z)");
    }
  }
  return result;
}

}  // namespace ferrule
