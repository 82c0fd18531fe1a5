// The stages between reading a model and making its Program.
#pragma once

#include "base/workers.h"
#include "exec/backend.h"
#include "ferrule/session.h"
#include "graph/model.h"
#include "session/loading.h"

namespace ferrule {

// The number that an option for threads stands for, once it is checked.
int thread_count(int threads);

// Those of the graph: the required ones, and then the optional ones.
std::vector<ValueInfo> all_inputs(const ModelInfo& info);

// Expands what has no kernel of its own, works out and checks types and shapes, and widens 16-bit floats.
void analyze(Graph& graph);

// Runs the neutral passes on an analysed graph.
void rewrite(Graph& graph, const SessionOptions& options);
// Gives the CPU's tuned kernels to the nodes that no device has taken. Each weight that is packed is freed.
void lower_to_cpu(Graph& graph, const SessionOptions& options, Workers& workers);
// Both.
void optimize(Graph& graph, const SessionOptions& options, Workers& workers);

// A model's file after all of these stages, for tools that look at what a session would run. It gives no warnings.
Model optimized_model(const std::filesystem::path& path, const SessionOptions& options = {},
                      const OperatorRegistry& operators = default_operators());

// Makes each optional input's default a constant, which can then be folded and packed. The inputs stay, unused.
void fix_defaults(Model& model);

// Simplifies a copy of the model within its own opsets, and writes it.
void save_simplified(const Model& model, const SessionOptions& options);

// Gives the open sizes of outputs the names of the inputs' sizes that they equal, from a model that has not been
// analysed. As in ONNX, and unlike in a Fact, sizes with one name count as equal here.
void name_output_sizes(Model& model);
// The declared outputs, with what the graph's facts add where a type or a shape was left out.
List<ValueInfo> described_outputs(const Model& model);

}  // namespace ferrule
