#pragma once

#include <functional>
#include <map>
#include <string>

#include "ort/handles.h"

namespace ferrule::ort {

using KeyValues = std::map<std::string, std::string, std::less<>>;

// Gives the caller a list of its own, to release.
void publish_key_values(const KeyValues& entries, OrtKeyValuePairs** out);

const OrtKeyValuePairs* lend_key_values(const KeyValues& entries, LentHandles& lent);
// Null is an empty list.
KeyValues key_values_of(const OrtKeyValuePairs* pairs);
// From a caller's two arrays.
KeyValues key_values_of(const char* const* keys, const char* const* values, size_t count);
// Empty where the key is absent.
std::string_view value_of(const KeyValues& entries, std::string_view key);

}  // namespace ferrule::ort
