#pragma once

#include <mutex>

namespace ferrule::ort {

// A mutex that is safe across fork(). A fork waits until no other thread holds any of them, so the child finds them
// all free and no change half made. It is for short work: never hold one during a run or a log callback.
//
// Threads that lock different mutexes do not wait for each other.
class Mutex {
 public:
  void lock();
  void unlock() noexcept;

 private:
  std::mutex mutex_;
};

}  // namespace ferrule::ort
