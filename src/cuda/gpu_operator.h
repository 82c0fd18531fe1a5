#pragma once

#include <unordered_map>

#include "cuda/launch.h"
#include "exec/backend.h"

namespace ferrule::cuda {

// Constants that are on the device already.
using Uploads = std::unordered_map<EdgePtr, Tensor>;

// Gives the node an operator that does `step`, and moves its constants to the device.
void take_node(Node& node, Step step, const std::shared_ptr<const Queue>& queue, const Settings& settings,
               Uploads& uploads);

}  // namespace ferrule::cuda
