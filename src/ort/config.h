// Config entries: the options that callers set as text. One that changes results or files in ONNX Runtime either works
// here, is refused, or gives a warning.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "ort/options.h"

namespace ferrule::ort {

// Each keeps the entry and sets what it stands for, or refuses its value. Other keys change nothing.
void apply_entry(SessionSettings& settings, std::string_view key, std::string_view value);
void apply_entry(RunSettings& settings, std::string_view key, std::string_view value);

// Refuses settings that ferrule cannot keep, where going on would give a wrong file or wrong results.
void check_supported(const SessionSettings& settings);

// A sentence for each entry that has an effect in ONNX Runtime and none here.
std::vector<std::string> ignored_entry_warnings(const KeyValues& entries);

}  // namespace ferrule::ort
