#pragma once

#include <string>
#include <vector>

namespace ferrule::cli {

// `ferrule inspect --nodes`. Each of `dimensions` is NAME=SIZE.
void print_nodes(const std::string& model, const std::vector<std::string>& dimensions, bool as_json);

}  // namespace ferrule::cli
