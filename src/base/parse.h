#pragma once

#include <fast_float/fast_float.h>

#include <charconv>
#include <string_view>
#include <type_traits>

namespace ferrule {

// std::from_chars, which libc++ has only for integers before its release 20.
template <class T>
std::from_chars_result parse_prefix(std::string_view text, T& value) {
  if constexpr (std::is_floating_point_v<T>) {
    const auto [end, error] = fast_float::from_chars(text.data(), text.data() + text.size(), value);
    return {end, error};
  } else {
    return std::from_chars(text.data(), text.data() + text.size(), value);
  }
}

}  // namespace ferrule
