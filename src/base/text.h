// Building messages.
#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

namespace ferrule {

// "[1, -2, 3]"
std::string to_string(const std::vector<std::int64_t>& numbers);

// A user's text, fit for a message: control characters and invalid UTF-8 are escaped, and very long text is cut short.
std::string escape(std::string_view text);
// The same in single quotes.
std::string quote(std::string_view text);

namespace detail {

std::string format_arguments(std::string_view pattern, fmt::format_args arguments);

template <class T>
decltype(auto) printable(const T& value) {
  if constexpr (std::is_arithmetic_v<T>) {
    return value;
  } else if constexpr (std::is_convertible_v<const T&, std::string_view>) {
    return std::string_view(value);
  } else {
    return to_string(value);
  }
}

}  // namespace detail

// As fmt::format, and it also prints whatever has a to_string(). Only text.cpp compiles fmt's heavy part.
template <class... Args>
std::string format_text(std::string_view pattern, const Args&... args) {
  return [&](const auto&... ready) {
    return detail::format_arguments(pattern, fmt::make_format_args(ready...));
  }(detail::printable(args)...);
}

}  // namespace ferrule
