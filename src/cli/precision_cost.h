// What the fast precision costs and gains, on the user's own inputs.
#pragma once

#include "cli/model_arguments.h"

namespace ferrule::cli {

// Each output's error against the exact precision, and the time of a run at each precision.
void print_cost_of_fast(const ModelArguments& model, const NamedValues& inputs);

}  // namespace ferrule::cli
