#include "base/brief_lock.h"

#include <mutex>

#include "os/system.h"

namespace ferrule {
namespace {

// It is never destroyed, since tensors may be freed while the process exits.
std::mutex& mutex() {
  static auto* const only = new std::mutex;
  return *only;
}

void lock() {
  mutex().lock();
}

void unlock() {
  mutex().unlock();
}

[[maybe_unused]] const bool is_registered = os::around_fork(lock, unlock);

}  // namespace

BriefLock::BriefLock() {
  lock();
}

BriefLock::~BriefLock() {
  unlock();
}

}  // namespace ferrule
