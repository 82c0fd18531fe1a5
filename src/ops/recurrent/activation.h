// The activation functions that a recurrent layer's attributes can name.
#pragma once

#include <vector>

#include "base/gate_function.h"
#include "graph/attributes.h"

namespace ferrule {

struct Activation {
  GateFunction function;
  double alpha = 0;
  double beta = 0;

  double operator()(double x) const;
};

// Reads activations, activation_alpha and activation_beta. `defaults` are for one direction; the result has as many
// for each of `directions`.
std::vector<Activation> read_activations(const Attributes& attributes, const Strings& defaults, int64_t directions);

}  // namespace ferrule
