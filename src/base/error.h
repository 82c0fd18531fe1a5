// Raising errors. A message says what was expected and what was found; callers further up add the node or the file.
#pragma once

#include "base/text.h"
#include "ferrule/error.h"

namespace ferrule {

// Throws the exception class that belongs to `code`.
[[noreturn]] void throw_error(ErrorCode code, const std::string& message, ErrorDetail detail = ErrorDetail::None);

template <class... Args>
[[noreturn, gnu::cold, gnu::noinline]] void fail(ErrorCode code, std::string_view pattern, const Args&... args) {
  throw_error(code, format_text(pattern, args...));
}

// For what the specification demands. It is InvalidModel at load; the executor reports it as RunFailed.
template <class... Args>
void require(bool condition, std::string_view pattern, const Args&... args) {
  if (!condition) [[unlikely]] {
    fail(ErrorCode::InvalidModel, pattern, args...);
  }
}

// For what the specification allows and ferrule does not do.
template <class... Args>
[[noreturn]] void unsupported(std::string_view pattern, const Args&... args) {
  fail(ErrorCode::Unsupported, pattern, args...);
}

// Runs `body`, and puts context() in front of the message of any Error from it.
template <class Context, class Body>
decltype(auto) with_context(const Context& context, const Body& body) {
  try {
    return body();
  } catch (const Error& error) {
    throw_error(error.code(), format_text("{}: {}", context(), error.what()), error.detail());
  }
}

}  // namespace ferrule
