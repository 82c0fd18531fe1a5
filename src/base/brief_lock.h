#pragma once

namespace ferrule {

// Holds the process's one lock for short changes to what runs share. fork() waits for it, so a child never finds it
// held by a thread that it does not have, or a change half made. Nothing done under it may take it again.
class BriefLock {
 public:
  BriefLock();
  ~BriefLock();
  BriefLock(const BriefLock&) = delete;
  BriefLock& operator=(const BriefLock&) = delete;
};

}  // namespace ferrule
