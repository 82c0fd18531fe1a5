// How a device's tuned kernels enter a Program.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string_view>
#include <vector>

#include "ops/call_shapes.h"
#include "ops/evaluate.h"

namespace ferrule {

// A tuned kernel's parameters for one set of shapes. It belongs to one Frame.
class Plan {
 public:
  explicit Plan(std::string_view kernel_name) : kernel(kernel_name) {}
  Plan(const Plan&) = delete;
  Plan& operator=(const Plan&) = delete;
  virtual ~Plan() = default;

  // Arithmetic only: what depends on shapes alone is worked out already. `scratch` is aligned, and holds scratch_bytes.
  virtual void run(const Call& call, std::byte* scratch) const = 0;

  std::string_view kernel;  // for profiles; the text outlives the Plan
  size_t scratch_bytes = 0;
  // The inputs, as bits, whose memory the first output may take over if it is as large and nothing reads them later.
  std::uint32_t in_place = 0;
  // If set, each output is just the first input's bytes from this offset on, and the executor need not call run.
  std::vector<size_t> view_offsets;
};

// Stands in for a node's plain operator, or for several fused ones. By default it keeps the plain operator's rule.
class TunedOperator : public Operator {
 public:
  explicit TunedOperator(const Node& node) : spec_(node.spec), plain_(node.op) {}

  void infer_types(const Inference& node) const override { plain_->infer_types(node); }
  void infer_shapes(const Inference& node) const override { plain_->infer_shapes(node); }

  // Called once the rule has passed, if any output has elements. It is cheap, and never packs. Null chooses the plain
  // kernel.
  virtual std::unique_ptr<Plan> plan(const CallShapes& call) const = 0;
  std::unique_ptr<Plan> plan_for(const Call& call) const { return plan({call, spec_->shape_inputs}); }

  // Plans and runs at once, for steps that run outside the arena.
  void run(const Call& call) const final;
  void run_untuned(const Call& call) const { run_plain(*spec_, *plain_, call); }

 protected:
  const OperatorSpec& spec() const { return *spec_; }
  const Operator& plain() const { return *plain_; }

 private:
  const OperatorSpec* spec_;
  std::shared_ptr<const Operator> plain_;
};

// A device. It comes after the neutral passes, and owns layout, fusion, packing and the choice of kernels.
class Backend {
 public:
  Backend() = default;
  Backend(const Backend&) = delete;
  Backend& operator=(const Backend&) = delete;
  virtual ~Backend() = default;

  // The internal operators that its rewrites make. They join the registry before any model is read.
  virtual OperatorFamily operators() const { return {}; }

  // Rewrites the graph, and gives the nodes that it takes a TunedOperator. The others keep their plain kernels.
  // `workers` are for packing weights; steps must not keep them.
  virtual void lower(Graph& graph, Workers& workers) const = 0;
};

}  // namespace ferrule
