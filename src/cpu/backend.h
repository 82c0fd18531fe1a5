#pragma once

#include "exec/backend.h"
#include "kernels/isa.h"

namespace ferrule::cpu {

class CpuBackend final : public Backend {
 public:
  explicit CpuBackend(kernels::Features features = kernels::allowed_features()) : features_(features) {}

  OperatorFamily operators() const override;
  void lower(Graph& graph, Workers& workers) const override;

 private:
  kernels::Features features_;
};

// The name of the instruction set that a CpuBackend takes by default.
std::string_view default_instruction_set();

}  // namespace ferrule::cpu
