#pragma once

#include "exec/frame.h"

namespace ferrule {

// Runs a Loop step. `frame` is a Frame of the body's Program.
void run_loop(const LoopBody& body, Frame& frame, const Call& call, const RunMonitor& monitor);

}  // namespace ferrule
