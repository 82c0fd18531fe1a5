// What a call that fails leaves in its out-parameters: null or zero. Callers that ignore the status, or whose slot has
// none, then read nothing that was never written.
#pragma once

#include <array>
#include <cstddef>
#include <span>
#include <string_view>
#include <type_traits>

namespace ferrule::ort {

// One argument of a call, as far as its type tells.
struct RawArgument {
  // Set for a pointer to a pointer or a number that is not const, such as OrtValue** or size_t*. Not for char*.
  void* target = nullptr;
  std::size_t target_size = 0;
  // Set for a size_t.
  bool is_count = false;
  std::size_t count = 0;
};

template <class T>
RawArgument raw_argument([[maybe_unused]] T argument) noexcept {
  using Target = std::remove_pointer_t<T>;
  if constexpr (std::is_same_v<T, std::size_t>) {
    return {.is_count = true, .count = argument};
  } else if constexpr (std::is_pointer_v<T> && std::is_scalar_v<Target> && !std::is_const_v<Target> &&
                       !std::is_same_v<Target, char>) {
    return {.target = static_cast<void*>(argument),
            .target_size = sizeof(Target)};  // NOLINT(bugprone-sizeof-expression)
  } else {
    return {};
  }
}

// Arrays are left alone where the call may have failed because their length was wrong.
enum class Arrays { Keep, Clear };

void clear_raw_results(std::string_view slot, Arrays arrays, std::span<RawArgument> arguments) noexcept;

template <class... Arguments>
void clear_results(const char* slot, Arrays arrays, Arguments... arguments) noexcept {
  std::array<RawArgument, sizeof...(Arguments)> raw{raw_argument(arguments)...};
  clear_raw_results(slot, arrays, raw);
}

}  // namespace ferrule::ort
