// The device of the tests' plug-in. The host cannot read its addresses, and its work waits until a stream is flushed,
// so a missing copy crashes and a missing wait gives wrong numbers.
#pragma once

#define ORT_API_MANUAL_INIT
#include <onnxruntime_cxx_api.h>

#include <cstring>
#include <deque>
#include <functional>
#include <mutex>

namespace plugin {

constexpr uint32_t kVendor = 0xfeed;

// From the host's address to the device's, and back.
template <class T>
T* flipped(T* address) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  return reinterpret_cast<T*>(reinterpret_cast<std::uintptr_t>(address) ^
                              (std::uintptr_t{1} << 55U));  // NOLINT(performance-no-int-to-ptr)
}

struct Device {
  void add(std::function<void()> work) {
    const std::scoped_lock lock(mutex);
    queue.push_back(std::move(work));
  }
  void finish() {
    const std::scoped_lock lock(mutex);
    for (; !queue.empty(); queue.pop_front()) queue.front()();
  }

  Ort::MemoryInfo info{"TestDevice",      OrtMemoryInfoDeviceType_NPU, kVendor, 0, OrtDeviceMemoryType_DEFAULT, 0,
                       OrtDeviceAllocator};
  std::mutex mutex;
  std::deque<std::function<void()>> queue;
};

struct Allocator : OrtAllocator {
  explicit Allocator(Device& owner) : OrtAllocator{}, device(owner) {
    version = ORT_API_VERSION;
    Alloc = [](OrtAllocator*, size_t bytes) { return flipped(std::malloc(bytes)); };
    Free = [](OrtAllocator* self, void* memory) {
      static_cast<Allocator*>(self)->device.add([memory] { std::free(flipped(memory)); });
    };
    Info = [](const OrtAllocator* self) -> const OrtMemoryInfo* {
      return static_cast<const Allocator*>(self)->device.info;
    };
  }
  Device& device;
};

inline bool is_on_device(const OrtValue* value) {
  return Ort::ConstValue(value).GetTensorMemoryInfo().GetVendorId() == kVendor;
}

inline void* readable(const OrtValue* value) {
  void* data = const_cast<void*>(Ort::ConstValue(value).GetTensorRawData());
  return is_on_device(value) ? flipped(data) : data;
}

struct Transfer : OrtDataTransferImpl {
  explicit Transfer(Device& owner) : OrtDataTransferImpl{}, device(owner) {
    ort_version_supported = ORT_API_VERSION;
    Release = [](OrtDataTransferImpl* self) noexcept { delete static_cast<Transfer*>(self); };
    CanCopy = [](const OrtDataTransferImpl*, const OrtMemoryDevice* from, const OrtMemoryDevice* to) noexcept {
      return Ort::GetEpApi().MemoryDevice_GetVendorId(from) == kVendor ||
             Ort::GetEpApi().MemoryDevice_GetVendorId(to) == kVendor;
    };
    CopyTensors = [](OrtDataTransferImpl* self, const OrtValue** from, OrtValue** to, OrtSyncStream** streams,
                     size_t count) noexcept -> OrtStatus* {
      Device& on = static_cast<Transfer*>(self)->device;
      for (size_t i = 0; i < count; ++i) {
        on.add([target = readable(to[i]), source = readable(from[i]),
                bytes = Ort::ConstValue(from[i]).GetTensorSizeInBytes()] { std::memcpy(target, source, bytes); });
      }
      if (streams == nullptr) on.finish();
      return nullptr;
    };
  }
  Device& device;
};

struct Stream : OrtSyncStreamImpl {
  explicit Stream(Device& owner) : OrtSyncStreamImpl{}, device(owner) {
    ort_version_supported = ORT_API_VERSION;
    Release = [](OrtSyncStreamImpl* self) noexcept { delete static_cast<Stream*>(self); };
    GetHandle = [](OrtSyncStreamImpl* self) noexcept -> void* { return &static_cast<Stream*>(self)->device; };
    Flush = [](OrtSyncStreamImpl* self) noexcept -> OrtStatus* {
      static_cast<Stream*>(self)->device.finish();
      return nullptr;
    };
  }
  Device& device;
};

}  // namespace plugin
