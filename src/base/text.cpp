// Debian ships no static fmt, and the shipped libraries must not depend on the shared one.
#define FMT_HEADER_ONLY 1
// Nothing is printed by locale, and this keeps the code for locales out of small builds.
#define FMT_STATIC_THOUSANDS_SEPARATOR ','

#include "base/text.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

namespace ferrule {

std::string to_string(const std::vector<std::int64_t>& numbers) {
  return fmt::format("[{}]", fmt::join(numbers, ", "));
}

std::string escape(std::string_view text) {
  constexpr std::size_t kLongest = 200;
  // A load quotes the name of every node, and nearly all of those need no escapes.
  const auto is_plain = [](char letter) { return letter >= ' ' && letter <= '~' && letter != '"' && letter != '\\'; };
  if (text.size() <= kLongest && std::ranges::all_of(text, is_plain)) return std::string(text);
  const std::string quoted = fmt::format("{:?}", text.substr(0, kLongest));
  return quoted.substr(1, quoted.size() - 2) + (text.size() > kLongest ? "..." : "");
}

std::string quote(std::string_view text) {
  return '\'' + escape(text) + '\'';
}

std::string detail::format_arguments(std::string_view pattern, fmt::format_args arguments) {
  return fmt::vformat(pattern, arguments);
}

}  // namespace ferrule
