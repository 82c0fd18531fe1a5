// The machine's hardware, and each pair of a provider and hardware that it can use.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "ort/key_values.h"
#include "ort/providers/library.h"

namespace ferrule::ort {

// It never changes once it is made.
struct HardwareObject : Object<OrtHardwareDevice, HandleKind::HardwareDevice> {
  OrtHardwareDeviceType type = OrtHardwareDeviceType::Cpu;
  uint32_t vendor_id = 0;
  uint32_t device_id = 0;
  std::string vendor;
  const OrtKeyValuePairs* metadata = nullptr;
  LentHandles lent;
};

// The CPU comes first. The handles last as long as the process.
const std::vector<const OrtHardwareDevice*>& machine_hardware();

// A provider fills it in, and it never changes once it is sealed.
struct EpDeviceObject : Object<OrtEpDevice, HandleKind::EpDevice> {
  // Null for a provider of ferrule's own.
  std::shared_ptr<Library> library;
  OrtEpFactory* factory = nullptr;

  std::string provider;
  std::string vendor;
  const OrtHardwareDevice* hardware = nullptr;
  OrtHardwareDeviceType type = OrtHardwareDeviceType::Cpu;
  KeyValues metadata;
  KeyValues options;  // defaults for its sessions
  // Null where it has none.
  const OrtMemoryInfo* own_memory = nullptr;
  const OrtMemoryInfo* host_accessible_memory = nullptr;

  Mutex mutex;
  // These are set by seal.
  const OrtEpDevice* handle = nullptr;
  const OrtKeyValuePairs* metadata_handle = nullptr;
  const OrtKeyValuePairs* options_handle = nullptr;
  LentHandles lent;

  void seal(const OrtEpDevice* its_handle);
  const OrtMemoryInfo* memory(OrtDeviceMemoryType kind) const {
    return kind == OrtDeviceMemoryType::Default ? own_memory : host_accessible_memory;
  }
};

using EpDevices = std::vector<std::shared_ptr<const EpDeviceObject>>;

// Refuses one that is not of a registered library.
std::shared_ptr<const EpDeviceObject> device_of(const OrtEpDevice* handle);
// The same for a caller's array, which must hold at least one, all of one provider.
EpDevices devices_of(const OrtEpDevice* const* handles, size_t count);
std::vector<const OrtHardwareDevice*> hardware_of(const EpDevices& devices);

// One for each provider of ferrule's own and its hardware, the CPU's first. They last as long as the process.
const EpDevices& built_in_devices();

}  // namespace ferrule::ort
