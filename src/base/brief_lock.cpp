#include "base/brief_lock.h"

#include <utility>

#include "base/immortal.h"
#include "os/system.h"

namespace ferrule {
namespace {

struct Locks {
  std::mutex process_wide;
  std::mutex list;
  BriefMutex* first = nullptr;
};

// Tensors may be freed while the process exits.
Locks& locks() {
  static Immortal<Locks> only;
  return only.value;
}

[[maybe_unused]] const bool is_registered = os::around_fork(BriefMutex::lock_all, BriefMutex::unlock_all);

}  // namespace

BriefMutex::BriefMutex() noexcept {
  const std::scoped_lock lock(locks().list);
  next_ = std::exchange(locks().first, this);
  if (next_ != nullptr) next_->previous_ = this;
}

BriefMutex::~BriefMutex() {
  const std::scoped_lock lock(locks().list);
  (previous_ != nullptr ? previous_->next_ : locks().first) = next_;
  if (next_ != nullptr) next_->previous_ = previous_;
}

void BriefMutex::lock_all() {
  locks().process_wide.lock();
  locks().list.lock();
  for (BriefMutex* each = locks().first; each != nullptr; each = each->next_) each->lock();
}

void BriefMutex::unlock_all() {
  for (BriefMutex* each = locks().first; each != nullptr; each = each->next_) each->unlock();
  locks().list.unlock();
  locks().process_wide.unlock();
}

BriefLock::BriefLock() {
  locks().process_wide.lock();
}

BriefLock::~BriefLock() {
  locks().process_wide.unlock();
}

}  // namespace ferrule
