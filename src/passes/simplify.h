// The parts of simplify(). Each looks at one node, whose facts are up to date, and at the nodes that feed it. It
// answers whether it replaced the node.
#pragma once

#include <unordered_map>

#include "passes/edit.h"

namespace ferrule::passes {

// Computes at load what does not depend on the graph's inputs.
class ConstantFolder {
 public:
  bool fold(Node& node);

 private:
  bool admits(size_t input_bytes, size_t output_bytes) const;

  size_t generated_bytes_ = 0;
};

// Finds nodes that give what an earlier node of the same graph gives.
class Repeats {
 public:
  bool reuse_earlier(Node& node);

 private:
  std::unordered_map<size_t, Node*> seen_;
};

}  // namespace ferrule::passes
