// If and Loop have no Operator: passes/infer.cpp has their rules, and the executor runs their subgraphs.
#include "ops/families.h"

namespace ferrule {

OperatorFamily control_flow_operators() {
  return {
      {.name = "If",
       .outputs = {1, kVariadic},
       .shape_inputs = inputs_at(0),
       .traits = kAnyKind,
       .attributes = {"else_branch:graph! then_branch:graph!"}},
      {.name = "Loop",
       .inputs = {0, kVariadic},
       .outputs = {1, kVariadic},
       .traits = kAnyKind,
       .attributes = {"body:graph!"}},
  };
}

}  // namespace ferrule
