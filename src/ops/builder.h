#pragma once

#include <vector>

#include "ops/table.h"

namespace ferrule {

// Adds bound nodes to a graph, for expansions and rewrites:
//
//   const Builder add(node);
//   replace_edge(node.output(), add("Mul", {x, add("Sigmoid", {x})}));
class Builder {
 public:
  // New nodes go just before `before`, and carry its name for messages. Standard ones are of opset `opset`.
  explicit Builder(Node& before, int64_t opset = kNewestOpset) : before_(&before), opset_(opset) {}

  // Gives the new node's only output, with what its rule can tell of it.
  EdgePtr operator()(std::string_view op_type, const std::vector<EdgePtr>& inputs, Attributes attributes = {}) const {
    return node(op_type, inputs, std::move(attributes)).output();
  }
  Node& node(std::string_view op_type, const std::vector<EdgePtr>& inputs, Attributes attributes = {},
             size_t output_count = 1, std::string_view domain = {}) const;
  // A node of the same type, domain and opset as `model`, with one output.
  EdgePtr like(const Node& model, const std::vector<EdgePtr>& inputs, Attributes attributes) const {
    return Builder(*before_, model.opset).node(model.op_type, inputs, std::move(attributes), 1, model.domain).output();
  }

 private:
  Node* before_;
  int64_t opset_;
};

// Constants: a scalar, and a one-dimensional int64 tensor.
template <class T>
EdgePtr scalar_edge(T value) {
  return Edge::constant(Tensor::scalar(value));
}
EdgePtr integers_edge(const Ints& values);

// Sets the facts of a bound node's outputs from its rule. Sizes that the rule leaves unknown become fresh symbols.
void infer_outputs(Node& node);

}  // namespace ferrule
