#include "base/brief_lock.h"

#include <mutex>

#include "os/system.h"

namespace ferrule {
namespace {

constinit std::mutex mutex;

void lock() {
  mutex.lock();
}

void unlock() {
  mutex.unlock();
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
