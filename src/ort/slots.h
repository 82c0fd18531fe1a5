// Declares the function behind each slot that is served, and what all of them use to check their arguments.
#pragma once

#include <span>
#include <stdexcept>
#include <string>
#include <type_traits>

#include "ort/api.h"

namespace ferrule::ort {

// A served function throws where its slot returns a status.
template <class Result>
using Returned = std::conditional_t<std::is_same_v<Result, OrtStatus*>, void, Result>;

// NOLINTBEGIN(bugprone-macro-parentheses)
#define SLOT(how, result, name, parameters) DECLARE_##how(result, name, parameters)
#define DECLARE_Served(result, name, parameters) Returned<result> name parameters;
#define DECLARE_Direct(result, name, parameters) result name parameters noexcept;
#define DECLARE_Provider(result, name, parameters)
#define DECLARE_Absent(result, name, parameters)
// NOLINTEND(bugprone-macro-parentheses)
#include "ort/slots.inc"
#undef SLOT

// A call that the ABI itself refuses. Its status starts with the slot's name.
class CallError : public std::runtime_error {
 public:
  CallError(OrtErrorCode code, const std::string& message) : std::runtime_error(message), code_(code) {}
  OrtErrorCode code() const noexcept { return code_; }

 private:
  OrtErrorCode code_;
};

[[noreturn]] void refuse(const std::string& message, OrtErrorCode code = OrtErrorCode::InvalidArgument);
[[noreturn]] void refuse_null(const char* what);
void check_index(size_t index, size_t count, OrtErrorCode code = OrtErrorCode::InvalidArgument);

template <class T>
T* required(T* pointer, const char* what) {
  if (pointer == nullptr) refuse_null(what);
  return pointer;
}

// An empty array may be null.
template <class T>
std::span<T> array(T* first, size_t count, const char* what) {
  return {count == 0 ? first : required(first, what), count};
}

// In `result(out) = f()`, f runs first. Where it makes something that must be released, name the result beforehand.
template <class T>
T& result(T* pointer) {
  return *required(pointer, "the pointer for the result");
}

}  // namespace ferrule::ort
