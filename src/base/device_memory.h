// Memory that the CPU cannot read. Wherever a pointer to one is null, it stands for the host's memory.
#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "base/function_ref.h"
#include "base/tensor.h"

namespace ferrule {

// A device's work, ready to be queued again at little cost.
class Recording {
 public:
  Recording() = default;
  Recording(const Recording&) = delete;
  Recording& operator=(const Recording&) = delete;
  virtual ~Recording() = default;

  virtual void replay() const = 0;
};

// A device's memory, with the queue that work on it waits in. Any thread may use it.
class DeviceMemory : public std::enable_shared_from_this<DeviceMemory> {
 public:
  // Memories with one address space can use each other's buffers, as those of two sessions on one GPU do.
  struct AddressSpace {
    int kind = 0;  // ONNX Runtime's number: 1 for a GPU, 3 for an NPU
    std::uint32_t vendor = 0;
    int index = 0;

    bool operator==(const AddressSpace&) const = default;
  };

  DeviceMemory(std::string name, AddressSpace space) : name_(std::move(name)), space_(space) {}
  DeviceMemory(const DeviceMemory&) = delete;
  DeviceMemory& operator=(const DeviceMemory&) = delete;
  virtual ~DeviceMemory() = default;

  const std::string& name() const { return name_; }
  const AddressSpace& space() const { return space_; }

  // Uninitialised. The buffer keeps this memory alive.
  virtual std::shared_ptr<void> allocate(size_t bytes) const = 0;
  // Both have one type and size, and each lies here or on the host. It comes after the work that is queued, and no
  // longer needs the host's memory once it returns.
  virtual void copy(const TensorView& from, const TensorView& to) const = 0;
  // Waits for the queued work, and throws what that found wrong.
  virtual void synchronize() const = 0;

  // Whether an address can be offset, so that tensors can share an arena. Otherwise it is an opaque handle.
  virtual bool has_addresses() const { return false; }
  // Keeps the work that `launch` queues, and does none of it. Null where the device cannot do that.
  virtual std::unique_ptr<Recording> record(FunctionRef<void()> /*launch*/) const { return nullptr; }

 private:
  std::string name_;
  AddressSpace space_;
};

inline bool is_same_memory(const DeviceMemory* a, const DeviceMemory* b) {
  return a == b || (a != nullptr && b != nullptr && a->space() == b->space());
}

// Between any two memories. Both tensors have one type and size. The copy is complete when it returns.
void copy_tensor(const TensorView& from, const TensorView& to);
// The tensor itself if it lies there, or else a copy.
Tensor moved_to(const Tensor& tensor, const DeviceMemory* device);

}  // namespace ferrule
