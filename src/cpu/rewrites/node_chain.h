// What a standard element-wise node computes, as a chain.
#pragma once

#include "cpu/lowering.h"
#include "cpu/operators/functions.h"

namespace ferrule::cpu {

struct NodeChain {
  Chain chain;
  // The node's input that each of the chain's is.
  std::vector<size_t> inputs;
  // False where the node must stay itself: it has more to check than that its inputs broadcast, or it can fail.
  bool can_join = true;
};

// Nothing for other nodes, and for types that have no kernels.
std::optional<NodeChain> chain_for(const Node& node);
// The same, or an ElementwiseChain's own.
std::optional<NodeChain> chain_as_lowered(const Node& node);

}  // namespace ferrule::cpu
