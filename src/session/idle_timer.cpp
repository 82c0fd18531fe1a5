#include "session/idle_timer.h"

#include <chrono>
#include <exception>
#include <list>
#include <mutex>
#include <thread>

#include "base/immortal.h"
#include "exec/fork_local.h"

namespace ferrule {
namespace {

constexpr std::chrono::seconds kPeriod{1};

class IdleTimer {
 public:
  void add(const std::weak_ptr<IdleMemory>& memory) {
    const std::scoped_lock lock(mutex_);
    if (!is_running_) std::thread(&IdleTimer::run, this).detach();
    is_running_ = true;
    added_.push_back(memory);
  }

 private:
  using Watched = std::list<std::weak_ptr<IdleMemory>>;

  void run() {
    for (Watched watched; collect(watched);) {
      std::this_thread::sleep_for(kPeriod);
      watched.remove_if([](const std::weak_ptr<IdleMemory>& weak) {
        const std::shared_ptr<IdleMemory> memory = weak.lock();
        return !memory || !memory->free_unused();
      });
    }
  }

  // Takes over what was added. False if there is nothing to watch, and the thread must end.
  bool collect(Watched& watched) {
    const std::scoped_lock lock(mutex_);
    watched.splice(watched.end(), added_);
    is_running_ = !watched.empty();
    return is_running_;
  }

  std::mutex mutex_;
  Watched added_;
  bool is_running_ = false;
};

constinit Immortal<ForkLocal<IdleTimer>> timer;

}  // namespace

bool watch_idle_memory(const std::weak_ptr<IdleMemory>& memory) noexcept {
#ifdef __EMSCRIPTEN__
  // It would take one of the page's workers, and a module's memory cannot shrink anyway.
  return false;
#endif
  try {
    timer.value.get().add(memory);
    return true;
  } catch (const std::exception&) {
    return false;
  }
}

}  // namespace ferrule
