#pragma once

#include "exec/backend.h"
#include "ferrule/precision.h"
#include "kernels/isa.h"

namespace ferrule::cpu {

class CpuBackend final : public Backend {
 public:
  explicit CpuBackend(Precision precision = Precision::Default) : precision_(precision) {}

  OperatorFamily operators() const override;
  void lower(Graph& graph, Workers& workers) const override;

 private:
  Precision precision_;
  kernels::Features features_ = kernels::allowed_features();
};

// The name of the instruction set that a CpuBackend takes by default.
std::string_view default_instruction_set();

}  // namespace ferrule::cpu
