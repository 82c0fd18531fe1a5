// Checks and errors that preparing and running share.
#pragma once

#include "exec/program.h"

namespace ferrule {

// Rethrows an error from a step as one of the run, naming the step.
[[noreturn]] void fail_in_step(const Step& step, const Error& error);

// The one element of an If's or a Loop's condition.
bool read_condition(const TensorView& condition);

}  // namespace ferrule
