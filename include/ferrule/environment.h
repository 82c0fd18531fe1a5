#pragma once

#include <memory>

#include "ferrule/export.h"

namespace ferrule {

struct EnvironmentOptions {
  // Threads that one run may use, the caller's included. 0 takes the CPUs that affinity and cgroup quotas allow.
  int threads = 0;
};

// What sessions share: a thread pool, and the queue that runs wait in while there are more of them than CPUs.
// Copies refer to the same environment, and its sessions keep it alive.
class FERRULE_API Environment {
 public:
  // A separate environment. Its threads start when a session first needs them.
  explicit Environment(const EnvironmentOptions& options = {});
  // The one that sessions use unless their options name another.
  static Environment process();

  // Moving copies, so that no Environment is ever empty.
  Environment(const Environment&) = default;
  Environment& operator=(const Environment&) = default;
  ~Environment() = default;

  // Threads that one run may use, the caller's included.
  int threads() const noexcept;

 private:
  friend class Session;
  friend struct SessionAccess;
  struct Impl;
  explicit Environment(std::shared_ptr<Impl> impl);
  std::shared_ptr<Impl> impl_;
};

}  // namespace ferrule
