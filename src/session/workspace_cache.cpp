#include "session/workspace_cache.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "os/system.h"

namespace ferrule {
namespace {

// Each list of outputs has Workspaces of its own, and a caller could go through any number of lists.
constexpr size_t kMostThatDoNotFit = 8;
// The last Workspace that a session used stays ready up to this size, however long it is idle.
constexpr size_t kAlwaysKept = size_t{32} << 20;
// Others that are smaller than this are not worth starting the timer for.
constexpr size_t kNegligible = size_t{256} << 10;

}  // namespace

WorkspaceCache::Taken WorkspaceCache::take(FunctionRef<bool(const Workspace&)> fits) {
  Taken taken;
  Taken evicted;
  const std::scoped_lock lock(mutex_);
  if (const auto found = std::ranges::find_if(idle_, fits); found != idle_.end()) {
    taken.splice(taken.end(), idle_, found);
  } else if (idle_.size() >= kMostThatDoNotFit) {
    evicted.splice(evicted.end(), idle_, std::prev(idle_.end()));
  }
  return taken;
}

void WorkspaceCache::give_back(Taken& taken) noexcept {
  Workspace& workspace = taken.front();
  workspace.kept_bytes = workspace.buffers.finish_run();
  workspace.was_used = true;
  {
    const std::scoped_lock lock(mutex_);
    const bool holds_much =
        workspace.kept_bytes > kAlwaysKept || (!idle_.empty() && idle_.front().kept_bytes > kNegligible);
    idle_.splice(idle_.begin(), taken);
    if (!holds_much) return;
    needs_watching_ = true;
    if (std::exchange(watched_in_, os::fork_generation()) == os::fork_generation()) return;
  }
  if (watch_idle_memory(weak_from_this())) return;
  const std::scoped_lock lock(mutex_);
  watched_in_.reset();
}

void WorkspaceCache::clear() noexcept {
  Taken dropped;
  const std::scoped_lock lock(mutex_);
  dropped.swap(idle_);
}

bool WorkspaceCache::free_unused() noexcept {
  Taken dropped;
  const std::scoped_lock lock(mutex_);
  bool goes_on = std::exchange(needs_watching_, false);
  bool is_last_used = true;
  for (auto next = idle_.begin(); next != idle_.end(); is_last_used = false) {
    const auto workspace = next++;
    const bool was_used = std::exchange(workspace->was_used, false);
    if (is_last_used && workspace->kept_bytes <= kAlwaysKept) continue;
    if (!was_used) dropped.splice(dropped.end(), idle_, workspace);
    goes_on |= was_used && workspace->kept_bytes > kNegligible;
  }
  if (!goes_on) watched_in_.reset();
  return goes_on;
}

}  // namespace ferrule
