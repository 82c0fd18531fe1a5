#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <set>
#include <stop_token>
#include <string>

#include "onnx/given_bytes.h"
#include "ops/table.h"

namespace ferrule::onnx {

// The contents of external data files, by the names that a model has for them.
using FilesInMemory = std::map<std::filesystem::path, GivenBytes>;

// All but the first and the last are as in SessionOptions, except that warnings are dropped where on_warning is unset.
struct ReadOptions {
  const OperatorRegistry& operators;
  std::map<std::string, int64_t> dimension_sizes{};
  std::map<std::string, int64_t> denotation_sizes{};
  std::map<std::string, Tensor> initializers{};
  std::set<std::string> required_initializers{};
  std::filesystem::path external_data_folder{};
  std::stop_token stop{};
  std::function<void(const std::string&)> on_warning{};
  FilesInMemory files_in_memory{};
};

}  // namespace ferrule::onnx
