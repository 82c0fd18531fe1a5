#pragma once

#include <functional>
#include <map>
#include <string>

#include "ort/api.h"

namespace ferrule::ort {

using KeyValues = std::map<std::string, std::string, std::less<>>;

// Gives the caller a list of its own, to release.
void publish_key_values(const KeyValues& entries, OrtKeyValuePairs** out);

}  // namespace ferrule::ort
