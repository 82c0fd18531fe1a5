// Inference for one node, for the passes that edit a graph as they walk it.
#pragma once

#include "graph/graph.h"

namespace ferrule::passes {

// What a rule that fails leads to: an error that names the node, or outputs about which nothing is known.
enum class OnFailure { Throw, Forget };

// Sets the facts of the node's outputs, and those inside its subgraphs.
void infer_node(Node& node, OnFailure on_failure);

// Sets the facts of an If's outputs from those that its branches have now.
void merge_branches(Node& node);

// The branch that an If takes in every run, or null.
Graph* sure_branch(const Node& node);

// Sets Fact::elements where the node's outputs are small integer or boolean tensors that can be followed.
void infer_elements(Node& node);

// The contents of such a tensor, where all are numbers.
std::optional<Tensor> known_contents(const Fact& fact);

}  // namespace ferrule::passes
