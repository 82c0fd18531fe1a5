#pragma once

#include <atomic>
#include <memory>

#include "os/system.h"

namespace ferrule {

// An object that involves threads, made on first use. The child of a fork() has none of those threads, and the
// object's locks may be held for ever, so the child leaves it untouched and makes another.
template <class T>
class ForkLocal {
 public:
  ForkLocal() = default;
  ForkLocal(const ForkLocal&) = delete;
  ForkLocal& operator=(const ForkLocal&) = delete;
  ~ForkLocal() {
    if (find() != nullptr) delete entry_.load();
  }

  // Null until this process has called get.
  T* find() const { return value_of(entry_); }

  // Of threads that race to make it, the first to finish wins.
  template <class... Args>
  T& get(const Args&... args) {
    Entry* entry = entry_;
    if (T* value = value_of(entry)) return *value;
    std::unique_ptr<Entry> fresh(new Entry{os::fork_generation(), T(args...)});
    return (entry_.compare_exchange_strong(entry, fresh.get()) ? fresh.release() : entry)->value;
  }

 private:
  struct Entry {
    unsigned generation;
    T value;
  };

  static T* value_of(Entry* entry) {
    return entry != nullptr && entry->generation == os::fork_generation() ? &entry->value : nullptr;
  }

  std::atomic<Entry*> entry_ = nullptr;
};

}  // namespace ferrule
