#pragma once

#include <fmt/core.h>

#include <nlohmann/json.hpp>

namespace ferrule::cli {

using Json = nlohmann::ordered_json;

// In ASCII, so that it is safe on a terminal too. Bytes that are not UTF-8 become U+FFFD.
inline void print_json(const Json& json) {
  fmt::print("{}\n", json.dump(2, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace));
}

}  // namespace ferrule::cli
