// Declares the function behind each slot that is served, and what all of them use to check their arguments.
#pragma once

#include <span>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <vector>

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
#define TABLE(table)
#define END_TABLE(table)
#include "ort/other_tables.inc"
#include "ort/slots.inc"
#undef TABLE
#undef SLOT
#undef END_TABLE

// What programs, custom operators and providers get the table from.
const OrtApiBase& api_base() noexcept;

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

// Gives text or a list in a caller's buffer, and its size in `size`, which comes with the buffer's. Without a buffer it
// only tells the size. That of text counts a NUL at its end.
void publish_items(const void* items, size_t count, size_t item_size, void* buffer, size_t* size);
inline void publish_sized(const std::string& text, char* buffer, size_t* size) {
  publish_items(text.c_str(), text.size() + 1, 1, buffer, size);
}

// Fills a caller's array, which must have room for them all.
template <class T>
void publish_list(const std::vector<T>& items, std::type_identity_t<T>* into, size_t room) {
  if (room < items.size())
    refuse("expected room for " + std::to_string(items.size()) + " items, found " + std::to_string(room));
  std::copy(items.begin(), items.end(), array(into, items.size(), "the array for the result").begin());
}

// In `result(out) = f()`, f runs first. Where it makes something that must be released, name the result beforehand.
template <class T>
T& result(T* pointer) {
  return *required(pointer, "the pointer for the result");
}

}  // namespace ferrule::ort
