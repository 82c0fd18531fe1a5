// How a device's tuned kernels enter a Program.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "graph/model.h"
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
  // If set, `run` only queues work there, which can be recorded, and `scratch` lies there too.
  const DeviceMemory* device = nullptr;
};

// Stands in for a node's operator, and keeps its rule.
class TunedOperator : public Operator {
 public:
  // `packed_inputs` has a bit for each constant input that it keeps in a form of its own. A run does not get those, so
  // such an operator must take every shape. The rule still sees their types and shapes.
  explicit TunedOperator(const Node& node, std::uint32_t packed_inputs = 0);

  void infer_types(const Inference& node) const override;
  void infer_shapes(const Inference& node) const override;
  std::optional<size_t> updated_input(size_t output) const final { return plain_->updated_input(output); }
  // Null unless that input is packed.
  const Fact* packed_input(size_t index) const {
    return index < packed_.size() && packed_[index] ? &*packed_[index] : nullptr;
  }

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
  void apply_with_packed(void (Operator::*rule)(const Inference&) const, const Inference& node) const;

  const OperatorSpec* spec_;
  std::shared_ptr<const Operator> plain_;
  std::vector<std::optional<Fact>> packed_;  // empty, or one for each input
};

// Gives the node this operator, and takes the packed inputs from it, which frees those that nothing else uses.
void install(Node& node, std::shared_ptr<const TunedOperator> op);

// A device. A session's backends get the graph in turn, the CPU's last, and each takes what it can of the nodes that
// are left. It owns their layout, fusion, packing and kernels. See placement/ for what backends share.
class Backend {
 public:
  Backend() = default;
  Backend(const Backend&) = delete;
  Backend& operator=(const Backend&) = delete;
  virtual ~Backend() = default;

  // The operators that its rewrites make, or that only it can run. They join the registry before any model is read.
  virtual OperatorFamily operators() const { return {}; }

  // A backend that knows only the operators of ONNX takes its nodes here, before they are expanded or recognised.
  virtual bool takes_written_nodes() const { return false; }
  virtual void take(Model& /*model*/) const {}
  // Rewrites the graph after the neutral passes, and gives the nodes that it takes a TunedOperator. The others keep
  // their plain kernels. `workers` are for packing weights; steps must not keep them.
  virtual void lower(Graph& /*graph*/, Workers& /*workers*/) const {}
  // Called once each Program is made.
  virtual void finish_loading() const {}

  // Wraps each run, for a device that must be told of it, or that serves one at a time.
  virtual void around_run(FunctionRef<void()> run) const { run(); }
};
using Backends = std::vector<std::shared_ptr<const Backend>>;

}  // namespace ferrule
