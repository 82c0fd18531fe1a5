// The memory of a plug-in's device.
#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "base/device_memory.h"
#include "ort/providers/streams.h"

namespace ferrule::ort {

class PluginMemory final : public DeviceMemory {
 public:
  struct Source {
    std::shared_ptr<const EpDeviceObject> device;
    const OrtMemoryInfo* info = nullptr;
    // For the allocator that an environment shares.
    const OrtKeyValuePairs* options = nullptr;
    // For a session's.
    std::shared_ptr<OrtEp> ep{};
    std::shared_ptr<const StreamObject> stream{};
    bool is_concurrent = false;
  };

  // Null where the provider leaves that memory to the host's allocator.
  static std::shared_ptr<const PluginMemory> open(Source source);

  PluginMemory(Source source, std::shared_ptr<OrtAllocator> allocator);
  PluginMemory(const PluginMemory&) = delete;
  PluginMemory& operator=(const PluginMemory&) = delete;
  ~PluginMemory() override;

  std::shared_ptr<void> allocate(size_t bytes) const override;
  void copy(const TensorView& from, const TensorView& to) const override;
  void synchronize() const override;

  const std::shared_ptr<OrtAllocator>& allocator() const { return allocator_; }
  // That of the calling thread's run, or else its own. Null where there is none.
  const StreamObject* stream() const;

 private:
  std::unique_lock<std::recursive_mutex> lock() const;
  // It never waits for a run, since a garbage collector may be calling.
  void free(void* buffer) const noexcept;
  void free_waiting() const noexcept;

  Source source_;
  std::shared_ptr<OrtAllocator> allocator_;
  std::shared_ptr<OrtDataTransferImpl> transfer_;
  mutable Mutex mutex_;
  mutable std::vector<void*> waiting_;
};

// Lets memory_for find it while it lives.
void list_memory(const std::shared_ptr<const DeviceMemory>& memory);

// What can read and write the memory that a program names. Null is the host's. Refuses one that no provider serves.
std::shared_ptr<const DeviceMemory> memory_for(const OrtMemoryInfo* info);

}  // namespace ferrule::ort
