// From the command line's arguments to a model's inputs.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "ferrule/model_info.h"
#include "ferrule/value.h"

namespace ferrule::cli {

struct InputArguments {
  std::vector<std::string> inputs;      // NAME=FILE, NAME=NUMBER, FILE or FOLDER
  std::vector<std::string> shapes;      // NAME=1,3,224,224
  std::vector<std::string> dimensions;  // NAME=SIZE
};

struct Input {
  std::string name;
  Value value;
  std::string origin;  // a file's path, "all 16000" or "random"
  bool made_up = false;
};

enum class MissingInputs { LeaveOut, MakeUp };

// In the model's order. Whether the values fit the model is left to the run.
std::vector<Input> gather_inputs(const ModelInfo& model, const InputArguments& arguments, MissingInputs missing);

// Whether it is laid out as ONNX's test data is.
bool holds_test_data(const std::filesystem::path& folder);

// Its test_data_set_0, test_data_set_1 and so on, or else the folder itself.
std::vector<std::filesystem::path> test_data_sets(const std::filesystem::path& folder);
NamedValues expected_outputs(const ModelInfo& model, const std::filesystem::path& set);

NamedValues named_values(const std::vector<Input>& inputs);

// Throws ArgumentError, with the names that there are, if none has this one. `role` is "input" or "output".
ValueInfo find_value(const List<ValueInfo>& values, std::string_view role, const std::string& name);

// "'a', 'b'", for messages.
std::string quote_names(const List<ValueInfo>& values);

}  // namespace ferrule::cli
