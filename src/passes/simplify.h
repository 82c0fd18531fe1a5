// The parts of simplify(). Each looks at one node, whose facts are up to date, and at the nodes that feed it.
#pragma once

#include <unordered_map>

#include "passes/edit.h"

namespace ferrule::passes {

// Computes the node at load, if it does not depend on the graph's inputs. Answers whether it replaced any output.
bool fold_constants(Node& node);

// Finds nodes that give what an earlier node of the same graph gives.
class Repeats {
 public:
  // Answers whether it replaced the node.
  bool reuse_earlier(Node& node);

 private:
  std::unordered_map<size_t, Node*> seen_;
};

// Each of these gives what can stand for the node's first output, or null. New nodes go through `add`.

// The input that the node passes on bit for bit.
EdgePtr skip_no_op(const Node& node, const Builder& add);
// Merges chains of Transposes and of views, and gives views constant targets.
EdgePtr simplify_layout(const Node& node, const Builder& add);
// Folds a constant scale and shift for each channel into the weights before it, and zero padding into the Conv after.
EdgePtr fold_into_layer(const Node& node, const Builder& add);

}  // namespace ferrule::passes
