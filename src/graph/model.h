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
  std::map<std::string, Tensor> defaults;
  std::vector<std::string> external_data_files{};
};

}  // namespace ferrule
