// A session's use of its devices: who runs what.
#pragma once

#include "session/access.h"

namespace ferrule {

constexpr const char* kCpuProvider = "CPUExecutionProvider";

// Lets the backends that take written nodes choose theirs, from a model that has not been analysed.
void take_written_nodes(Model& model, const SessionOptions& options, const Backends& devices);

// Every node with its provider. Control flow, which the executor runs, is listed as the CPU's.
std::vector<PlacedNode> list_placement(Graph& graph);
// Fails if the CPU is left any work on the run's data.
void refuse_cpu_work(Graph& graph);

}  // namespace ferrule
