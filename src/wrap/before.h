#pragma once

#include "wrap/steps/table.h"

namespace ferrule::wrapping {

// Works out the input that the steps take, and appends them so that they give `wanted`, the model's input. Afterwards
// the chain's source is that new input, under the same name.
void append_before(Chain& chain, const std::vector<Step>& steps, const Flow& wanted);

}  // namespace ferrule::wrapping
