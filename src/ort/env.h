#pragma once

#include <atomic>
#include <optional>

#include "ferrule/environment.h"
#include "ferrule/session.h"
#include "ort/handles.h"
#include "ort/logger.h"

namespace ferrule::ort {

// ONNX Runtime's global thread pools, which serve the sessions that disable their own threads.
struct GlobalThreads {
  int count = 0;  // 0 takes the pool that the process shares
  bool denormals_as_zero = false;

  bool operator==(const GlobalThreads&) const = default;
};

// There is one at a time: while it lives, every CreateEnv gives it again. Sessions take what they need from it, so it
// may be released before them.
class EnvObject : public Object<OrtEnv, HandleKind::Env> {
 public:
  explicit EnvObject(std::shared_ptr<Logger> log) : logger(std::move(log)) {}

  // For the sessions that are made from now on.
  void set_threads(const GlobalThreads& threads);
  GlobalThreads threads();
  // Puts a session on the global thread pool, if there is one.
  void share_threads(SessionOptions& options);

  const std::shared_ptr<Logger> logger;
  std::atomic<bool> has_shared_allocator = false;

 private:
  Mutex mutex_;
  GlobalThreads threads_;
  std::optional<Environment> pool_;  // unset where the count is 0
};

constexpr const char* kCpuProvider = "CPUExecutionProvider";

// Refuses a negative number. Programs pass 5 for no messages at all, and ferrule writes none of level Fatal.
OrtLoggingLevel checked_level(int level);

}  // namespace ferrule::ort
