#pragma once

#include <filesystem>
#include <unordered_map>

#include "ops/table.h"

namespace ferrule::wrapping {

// What the engine can tell of a model's values. That takes loading the model, so it waits for the first question.
// Nothing is known of a model that ferrule does not support, which can still be wrapped.
class Facts {
 public:
  Facts(std::filesystem::path model, const OperatorRegistry& operators)
      : path_(std::move(model)), operators_(operators) {}

  const OperatorRegistry& operators() const { return operators_; }

  Fact of_value(const std::string& name);
  Fact of_output(size_t index);

 private:
  void load();

  std::filesystem::path path_;
  const OperatorRegistry& operators_;
  bool is_loaded_ = false;
  std::unordered_map<std::string, Fact> values_;
  std::vector<Fact> outputs_;
};

}  // namespace ferrule::wrapping
