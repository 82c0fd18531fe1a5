#include "session/environment.h"

#include <algorithm>
#include <utility>

#include "base/brief_lock.h"
#include "base/immortal.h"
#include "base/limits.h"
#include "session/access.h"
#include "session/compile.h"

namespace ferrule {

Environment::Impl::Impl(int threads, const os::CpuCounts& cpus, ThreadSetup setup)
    : gate(cpus.for_callers),
      pool(threads != 0 ? thread_count(threads) : std::min(cpus.usable, limits::kThreads), &gate, std::move(setup)) {}

Environment::Environment(std::shared_ptr<Impl> impl) : impl_(std::move(impl)) {}

Environment::Environment(const EnvironmentOptions& options)
    : impl_(std::make_shared<Impl>(options.threads, os::cpu_counts())) {}

// It lasts while anything uses it, so a process without sessions has no threads of ferrule's. The child of a fork()
// makes a new one, for the CPUs that it has.
Environment Environment::process() {
  static constinit Immortal<std::weak_ptr<Impl>> current;
  for (std::shared_ptr<Impl> fresh;; fresh.reset(new Impl(0, os::cpu_counts()))) {
    // Declared before the lock, so that no threads are joined under it.
    std::shared_ptr<Impl> found;
    const BriefLock lock;
    found = current.value.lock();
    if (found && found->fork_generation == os::fork_generation()) return Environment(found);
    if (!fresh) continue;
    current.value = fresh;
    return Environment(fresh);
  }
}

Environment SessionAccess::environment(int threads, ThreadSetup setup) {
  return Environment(std::make_shared<Environment::Impl>(threads, os::cpu_counts(), std::move(setup)));
}

int Environment::threads() const noexcept {
  return impl_->pool.count();
}

}  // namespace ferrule
