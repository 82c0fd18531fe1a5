#include "base/brief_lock.h"

#include <pthread.h>

#include <mutex>

namespace ferrule {
namespace {

constinit std::mutex mutex;

void lock() {
  mutex.lock();
}

void unlock() {
  mutex.unlock();
}

[[maybe_unused]] const int registered = pthread_atfork(lock, unlock, unlock);

}  // namespace

BriefLock::BriefLock() {
  lock();
}

BriefLock::~BriefLock() {
  unlock();
}

}  // namespace ferrule
