// The activation functions of recurrent layers.
#pragma once

#include "base/gate_function.h"
#include "kernels/isa.h"

namespace ferrule::kernels {

struct Gate {
  GateFunction function;
  float alpha;
  float beta;
  float clip;  // bounds the argument
};

struct GateKernels {
  // y = gate(x + a * b), or gate(x) where `a` is null. Any of them may be y itself.
  void (*open)(const Gate& gate, const float* x, const float* a, const float* b, int64_t count, float* y);
  // state = keep * state + admit * fresh. Either factor may be null, and is then one minus the other.
  void (*mix)(const float* keep, const float* admit, const float* fresh, int64_t count, float* state);
};

const GateKernels& gate_kernels(Isa isa);

}  // namespace ferrule::kernels
