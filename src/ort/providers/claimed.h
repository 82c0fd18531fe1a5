// Nodes whose kernels are a provider's. ferrule cannot reason about those, so each has a fixed rule, which a run holds
// the kernel to.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "ops/table.h"
#include "ort/graphs/objects.h"

namespace ferrule::ort {

// Gives each output its type, its rank and the sizes that are numbers.
class FixedRule : public Operator {
 public:
  explicit FixedRule(std::vector<Type> outputs) : outputs_(std::move(outputs)) {}

  void infer_types(const Inference& node) const override;
  void infer_shapes(const Inference& /*node*/) const override {}
  void run(const Call& call) const override;

  const std::vector<Type>& outputs() const { return outputs_; }

 private:
  std::vector<Type> outputs_;
};

// A node that a provider has taken, until its kernel is made.
struct Claimed final : FixedRule {
  Claimed(const Node& node, Assignment placed);
  const Assignment* assignment() const override { return &where; }

  Assignment where;
  // Gives the node its kernel. The node has a FixedRule then.
  std::function<void(Node&, const Assignment&)> make_kernel;
  bool is_compiled = false;
  // The EPContext node that stands for a compiled part in a saved model.
  std::shared_ptr<const NodeObject> context;
};

// Each makes the node a foreign one. After the first it still needs a provider.
void fix_rule(Node& node);
void claim(Node& node, std::shared_ptr<const Claimed> claimed);

// The operators that have a signature but no kernel in ferrule, such as EPContext. A model's notes give their rules.
OperatorFamily provider_only_operators();

}  // namespace ferrule::ort
