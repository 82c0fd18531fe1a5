// Calling code that is not ferrule's: custom operators, providers and a program's callbacks.
#pragma once

#include <filesystem>
#include <string_view>

#include "base/function_ref.h"
#include "ort/slots.h"

namespace ferrule::ort {

// `call` gives a status or null, and may throw anything. A failure is a CallError with its own code, whose message
// starts with `who`.
void call_foreign(std::string_view who, FunctionRef<OrtStatus*()> call);
// The same, but a failure is the engine's ErrorCode::ProviderFailed, and names the provider and what it was `doing`.
void call_provider(std::string_view provider, std::string_view doing, FunctionRef<OrtStatus*()> call);
// Whether this thread is inside call_provider.
bool is_in_provider() noexcept;

// Gives the system's handle. See os::open_library.
void* load_library(const std::filesystem::path& path);

// For a destructor: it logs a failure.
void call_quietly(const char* who, FunctionRef<void()> call) noexcept;

// A member of one of the structs in ort/structs.h, or null if the struct is older than the version that added it.
template <class Struct, class Function>
Function* member_since(uint32_t since, const Struct* object, Function* Struct::* member) {
  if constexpr (requires { object->version; }) {
    return object->version >= since ? object->*member : nullptr;
  } else {
    return object->ort_version_supported >= since ? object->*member : nullptr;
  }
}

// Such text is null where foreign code has none.
inline std::string text_or_empty(const char* text) {
  return text != nullptr ? text : "";
}

}  // namespace ferrule::ort
