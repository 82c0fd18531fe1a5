// The plug-in libraries of an environment, with their devices and shared allocators.
#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "ort/allocator.h"
#include "ort/providers/devices.h"

namespace ferrule::ort {

// Providers are called without its lock.
class ProviderRegistry {
 public:
  void add(const std::string& name, const std::filesystem::path& path);
  // The handles of its devices end. Sessions and tensors that use the library go on.
  void remove(const std::string& name);

  // ferrule's own come first.
  EpDevices devices();
  // The same as an array, which lasts as long as the registry.
  std::span<const OrtEpDevice* const> device_handles();

  // Nulls where no library has that provider. It need not have a device.
  std::pair<std::shared_ptr<Library>, OrtEpFactory*> find_factory(std::string_view provider);

  // Both are made when they are first needed. Null where no device has such memory.
  std::shared_ptr<const DeviceMemory> shared_memory(const OrtMemoryInfo* info) { return shared_for(info).memory; }
  OrtAllocator* shared_allocator(const OrtMemoryInfo* info);
  OrtAllocator* replace_allocator(const std::shared_ptr<const EpDeviceObject>& device, OrtDeviceMemoryType kind,
                                  const OrtKeyValuePairs* options);
  // Until it is replaced, shared_allocator gives none.
  void release_allocator(const EpDeviceObject& device, OrtDeviceMemoryType kind);

 private:
  struct Registration {
    std::string name;
    std::shared_ptr<Library> library{};
    EpDevices devices{};
    LentHandles lent{};
  };
  struct Shared {
    std::shared_ptr<const DeviceMemory> memory{};
    std::shared_ptr<CountingAllocator> allocator{};
  };
  using SharedKey = std::pair<const OrtEpDevice*, OrtDeviceMemoryType>;

  static Shared make_shared_allocator(const std::shared_ptr<const EpDeviceObject>& device, OrtDeviceMemoryType kind,
                                      const OrtKeyValuePairs* options);
  Shared shared_for(const OrtMemoryInfo* info);

  Mutex mutex_;
  std::vector<std::shared_ptr<Registration>> registrations_;
  std::map<SharedKey, Shared> shared_;
  // Every list that was given out, since a program may still read an old one.
  std::set<std::vector<const OrtEpDevice*>> lists_;
};

}  // namespace ferrule::ort
