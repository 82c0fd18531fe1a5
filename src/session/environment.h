#pragma once

#include "exec/run_gate.h"
#include "exec/thread_pool.h"
#include "ferrule/environment.h"
#include "os/system.h"

namespace ferrule {

struct Environment::Impl {
  Impl(int threads, const os::CpuCounts& cpus, ThreadSetup setup = {});

  RunGate gate;
  ThreadPool pool;
  const unsigned fork_generation = os::fork_generation();
};

}  // namespace ferrule
