#pragma once

#include <list>
#include <memory>
#include <optional>

#include "base/brief_lock.h"
#include "session/idle_timer.h"
#include "session/workspace.h"

namespace ferrule {

// A Runner's idle Workspaces. The one that was used last is taken first, so those that only a burst needed stay
// unused, and are freed by the idle timer. It must be owned by a shared_ptr.
class WorkspaceCache final : public IdleMemory, public std::enable_shared_from_this<WorkspaceCache> {
 public:
  // A list of one, or of none, since moving between lists allocates nothing.
  using Taken = std::list<Workspace>;

  Taken take(FunctionRef<bool(const Workspace&)> fits);
  void give_back(Taken& taken) noexcept;

  // Frees them all.
  void clear() noexcept;
  bool free_unused() noexcept override;

 private:
  BriefMutex mutex_;
  std::list<Workspace> idle_;  // the last used first
  // The fork generation of the process whose timer watches this cache, if any does.
  std::optional<unsigned> watched_in_;
  bool needs_watching_ = false;
};

}  // namespace ferrule
