// The device-neutral passes. Each covers subgraphs, takes time linear in the graph, and leaves the facts up to date.
#pragma once

#include <unordered_set>

#include "graph/graph.h"

namespace ferrule::passes {

// Works out every edge's Fact. A rule that fails is an error that names the node, except inside a subgraph, which
// may never run: there the outputs stay unknown.
void infer(Graph& graph);

// Undoes the layout of the domain com.microsoft.nchwc, in which channels come in blocks. A file does not state the size
// of those, so `usual_block` counts where its weights do not give it away.
void unblock_channels(Graph& graph, int64_t usual_block);

// Replaces each node whose line of the operator table has `expand`.
void expand(Graph& graph);

// The outputs of the Cast and CastLike nodes. Called before expand(), it tells the model's own from those added later.
using ModelCasts = std::unordered_set<EdgePtr>;
ModelCasts find_casts(Graph& graph);

// Makes float16 and bfloat16 values float32 between nodes. They still round at the model's Casts, at the outputs of the
// graph and its subgraphs, on joining a cache, and before an operator whose meaning depends on their type.
void widen_halves(Graph& graph, const ModelCasts& model_casts);

// Folds constants and shapes, inlines an If whose condition is known, and drops what does nothing or is done twice.
// What it adds is standard ONNX of opset `opset`, so that the result can be saved.
void simplify(Graph& graph, int64_t opset);

// The part of simplify that changes no node which a run computes: it folds constants, shapes and known conditions.
void fold_only(Graph& graph, int64_t opset);

// Replaces spelled-out norms, activations and attention by single operators, of any opset.
void recognize(Graph& graph);

}  // namespace ferrule::passes
