// Messages that hold other people's text.
#pragma once

#include <fmt/core.h>

#include <string>
#include <string_view>
#include <utility>

#include "ferrule/error.h"

namespace ferrule::cli {

// Escapes control characters and invalid UTF-8. Its own result passes through it unchanged.
std::string printable(std::string_view text);

// Printable, in single quotes, and cut short where very long.
std::string quote(std::string_view text);

template <class... Args>
[[noreturn]] void refuse(fmt::format_string<Args...> pattern, Args&&... args) {
  throw ArgumentError(ErrorCode::InvalidArgument, fmt::format(pattern, std::forward<Args>(args)...));
}

}  // namespace ferrule::cli
