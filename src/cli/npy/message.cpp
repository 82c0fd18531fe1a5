#include "cli/npy/message.h"

#include <fmt/format.h>

#include <algorithm>

namespace ferrule::cli {

std::string printable(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    // Quotation marks and backslashes are harmless, and metadata is often JSON: they stay as they are.
    const std::size_t end = std::min(text.find_first_of("\"\\"), text.size());
    const std::string escaped = fmt::format("{:?}", text.substr(0, end));
    result.append(escaped, 1, escaped.size() - 2).append(text.substr(end, 1));
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  return result;
}

std::string quote(std::string_view text) {
  constexpr std::size_t kLongest = 200;
  return fmt::format("'{}'{}", printable(text.substr(0, kLongest)), text.size() > kLongest ? "..." : "");
}

}  // namespace ferrule::cli
