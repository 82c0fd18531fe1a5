#pragma once

#include <map>
#include <memory>
#include <string>

#include "ferrule/model_info.h"
#include "graph/graph.h"

namespace ferrule {

struct Model {
  ModelInfo info;
  // Its inputs are info.inputs and then info.optional_inputs. Its outputs are info.outputs, which has their names.
  std::unique_ptr<Graph> graph = std::make_unique<Graph>();
  // The initializers of the optional inputs.
  std::map<std::string, Weight> defaults;
  std::vector<std::string> external_data_files{};
  // Keeps open what the large constants are read from. Once it is reset, reading one of those is an error.
  std::shared_ptr<void> files{};
  std::filesystem::path path{};  // empty for a model from bytes
  // Where the graph takes each input, and gives each output. Both are empty where no device takes part.
  std::vector<const DeviceMemory*> input_memories{};
  std::vector<const DeviceMemory*> output_memories{};
};

// Reads every constant that the model still has, through the weight store, so that it no longer needs any file.
void load_weights(Model& model);

}  // namespace ferrule
