#pragma once

#include <atomic>
#include <optional>

#include "ferrule/environment.h"
#include "ferrule/session.h"
#include "ort/key_values.h"
#include "ort/logger.h"
#include "ort/threads.h"
#include "session/placing.h"

namespace ferrule::ort {

// ONNX Runtime's global thread pools, which serve the sessions that disable their own threads.
struct GlobalThreads {
  int count = 0;  // 0 takes the pool that the process shares
  bool denormals_as_zero = false;
  ThreadHooks hooks{};

  bool operator==(const GlobalThreads&) const = default;
};

class ProviderRegistry;

// There is one at a time: while it lives, every CreateEnv gives it again. Sessions take what they need from it, so it
// may be released before them.
class EnvObject : public Object<OrtEnv, HandleKind::Env> {
 public:
  EnvObject(std::shared_ptr<Logger> log, KeyValues entries);

  // For the sessions that are made from now on.
  void set_threads(const GlobalThreads& threads);
  GlobalThreads threads();
  // Puts a session on the global thread pool, if there is one, and answers whether there is.
  bool share_threads(SessionOptions& options);

  // What programs set for the sessions to come.
  struct Shared {
    KeyValues config{};
    std::optional<OrtThreadPoolCallbacksConfig> thread_callbacks{};
    // For the CPU's memory: one of ferrule's, the program's own, or null.
    std::shared_ptr<OrtAllocator> allocator{};
  };
  Shared shared();
  void change_shared(FunctionRef<void(Shared&)> change);

  const std::shared_ptr<Logger> logger;
  const std::shared_ptr<ProviderRegistry> providers;

 private:
  Mutex mutex_;
  Shared shared_;
  GlobalThreads threads_;
  std::optional<Environment> pool_;  // unset where the count is 0
};

// Null where there is none.
std::shared_ptr<EnvObject> current_env();

// Refuses a negative number. Programs pass 5 for no messages at all, and ferrule writes none of level Fatal.
OrtLoggingLevel checked_level(int level);

}  // namespace ferrule::ort
