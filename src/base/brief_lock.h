// Locks for short changes to shared state. fork() waits for all of them, so a child never finds one held by a thread
// that it does not have, or a change half made.
#pragma once

#include <mutex>

namespace ferrule {

// Guards one object. While holding it, take no other lock and free no tensor. Keep it off the stack, since the child of
// a fork() reuses the stacks of its parent's threads.
class BriefMutex {
 public:
  BriefMutex() noexcept;
  ~BriefMutex();
  BriefMutex(const BriefMutex&) = delete;
  BriefMutex& operator=(const BriefMutex&) = delete;

  void lock() { mutex_.lock(); }
  void unlock() { mutex_.unlock(); }

  // fork() calls these.
  static void lock_all();
  static void unlock_all();

 private:
  std::mutex mutex_;
  // All of them are in one list.
  BriefMutex* previous_ = nullptr;
  BriefMutex* next_ = nullptr;
};

// Holds the process-wide lock, for what sessions share while they load. Runs do not take it. It is not recursive.
class BriefLock {
 public:
  BriefLock();
  ~BriefLock();
  BriefLock(const BriefLock&) = delete;
  BriefLock& operator=(const BriefLock&) = delete;
};

}  // namespace ferrule
