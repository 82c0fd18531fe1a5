#pragma once

#include "exec/backend.h"
#include "ferrule/precision.h"
#include "kernels/isa.h"

namespace ferrule::cpu {

class CpuBackend final : public Backend {
 public:
  // Without `joins_nodes` each node stays a step of its own, but for those that become a product's epilogue.
  explicit CpuBackend(Precision precision = Precision::Default, bool joins_nodes = true)
      : precision_(precision), joins_nodes_(joins_nodes) {}

  OperatorFamily operators() const override;
  void lower(Graph& graph, Workers& workers) const override;
  // Without the rewrites, for what is left by a backend that has done its own.
  void tune(Graph& graph, Workers& workers) const;

 private:
  Precision precision_;
  bool joins_nodes_;
  kernels::Features features_ = kernels::allowed_features();
};

// The name of the instruction set that a CpuBackend takes by default.
std::string_view default_instruction_set();

}  // namespace ferrule::cpu
