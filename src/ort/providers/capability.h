// Asking a provider which nodes it takes.
#pragma once

#include <vector>

#include "ort/graphs/view.h"
#include "ort/providers/instance.h"

namespace ferrule::ort {

// Nodes of one graph to compile together, or one node with a registered kernel.
struct Claim {
  std::vector<Node*> nodes;
  const RegisteredKernel* kernel = nullptr;
  // Whether the provider keeps its own copy of the constants that it compiles.
  bool drops_constants = false;
};

// No node is in two claims, or inside a node that is claimed. What costs the host nothing is left out: control flow,
// changes of shape, and arithmetic on shapes.
std::vector<Claim> find_claims(const ProviderInstance& provider, Model& model, const GraphViews& views);

// The claimed nodes whose images the provider wants with their channels last.
std::vector<Node*> channels_last_nodes(const ProviderInstance& provider, const std::vector<Claim>& claims);

}  // namespace ferrule::ort
