#pragma once

#include <bitset>
#include <mutex>
#include <string>
#include <vector>

#include "base/device_memory.h"
#include "cuda/block_cache.h"
#include "cuda/gpu.h"
#include "cuda/settings.h"

namespace ferrule::cuda {

DeviceMemory::AddressSpace address_space(int ordinal);
constexpr const char* kMemoryName = "Cuda";

// One stream of a GPU, with the memory that its work uses.
class Queue final : public DeviceMemory {
 public:
  using KernelSet = std::bitset<kKernels.size()>;

  // While it lasts, the queue and the device's context are the calling thread's.
  class Turn {
   public:
    explicit Turn(const Queue& queue) : lock_(queue.mutex_), scope_(queue.gpu_) {}

   private:
    std::scoped_lock<std::recursive_mutex> lock_;
    Gpu::Scope scope_;
  };

  explicit Queue(const Settings& settings);
  Queue(const Queue&) = delete;
  Queue& operator=(const Queue&) = delete;
  ~Queue() override { close(); }

  std::shared_ptr<void> allocate(size_t bytes) const override;
  void copy(const TensorView& from, const TensorView& to) const override;
  void synchronize() const override;
  bool has_addresses() const override { return true; }
  std::unique_ptr<Recording> record(FunctionRef<void()> launch) const override;

  // Only during a Turn.
  void launch(KernelId id, unsigned blocks, const void* arguments) const;
  KernelSet take_launched() const { return std::exchange(launched_, {}); }
  // What a kernel reports with it becomes an error that starts with `label`.
  Reporter add_site(std::string label) const;

  const Gpu& gpu() const { return gpu_; }
  driver::Handle stream() const { return stream_; }

 private:
  void wait() const;
  void close() noexcept;

  const Gpu& gpu_;
  bool owns_stream_ = false;
  driver::Handle stream_ = nullptr;
  Fault* fault_ = nullptr;
  driver::Address fault_on_device_ = 0;

  mutable std::recursive_mutex mutex_;
  mutable BlockCache blocks_;
  mutable std::vector<std::string> sites_;
  mutable KernelSet launched_;
  // While it records.
  mutable driver::Handle graph_ = nullptr;
  mutable driver::Handle last_node_ = nullptr;
};

}  // namespace ferrule::cuda
