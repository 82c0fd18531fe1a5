#pragma once

#include <atomic>

#include "ort/handles.h"
#include "ort/logger.h"

namespace ferrule::ort {

// Sessions take what they need from it, so it may be released before them.
struct EnvObject : Object<OrtEnv, HandleKind::Env> {
  std::shared_ptr<Logger> logger;
  // For sessions that ask for no threads of their own.
  int threads = 0;
  std::atomic<bool> has_shared_allocator = false;
};

constexpr const char* kCpuProvider = "CPUExecutionProvider";

// Refuses a number that names no level.
OrtLoggingLevel checked_level(int level);

}  // namespace ferrule::ort
