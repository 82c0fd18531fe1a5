// Frees memory that is only kept for later, once nothing has used it for a second.
#pragma once

#include <memory>

namespace ferrule {

class IdleMemory {
 public:
  IdleMemory() = default;
  IdleMemory(const IdleMemory&) = delete;
  IdleMemory& operator=(const IdleMemory&) = delete;
  virtual ~IdleMemory() = default;

  // Frees what was not used since the last call. False ends the calls.
  virtual bool free_unused() noexcept = 0;
};

// Has free_unused called every second, on a thread that exists only while something is watched. False if the system
// refused that thread or its memory.
bool watch_idle_memory(const std::weak_ptr<IdleMemory>& memory) noexcept;

}  // namespace ferrule
