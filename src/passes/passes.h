// The device-neutral passes. Each covers subgraphs, takes time linear in the graph, and leaves the facts up to date.
#pragma once

#include "graph/graph.h"

namespace ferrule::passes {

// Works out every edge's Fact. A rule that fails is an error that names the node, except inside a subgraph, which
// may never run: there the outputs stay unknown.
void infer(Graph& graph);

// Replaces each node whose line of the operator table has `expand`.
void expand(Graph& graph);

// Folds constants and shapes, inlines an If whose condition is known, and drops what does nothing or is done twice.
// What it adds is standard ONNX of opset `opset`, so that the result can be saved.
void simplify(Graph& graph, int64_t opset);

// Replaces spelled-out norms, activations and attention by single operators, of any opset.
void recognize(Graph& graph);

}  // namespace ferrule::passes
