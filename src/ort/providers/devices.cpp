#include "ort/providers/devices.h"

#include "cuda/queue.h"
#include "ferrule/session.h"
#include "ort/env.h"
#include "ort/foreign.h"
#include "ort/memory_info.h"
#include "os/hardware.h"
#include "session/placing.h"

namespace ferrule::ort {
namespace {

using Hardware = Pin<HardwareObject>;

std::shared_ptr<HardwareObject> make_hardware(OrtHardwareDeviceType type, uint32_t vendor_id, uint32_t device_id,
                                              std::string vendor, const KeyValues& metadata) {
  auto hardware = std::make_shared<HardwareObject>();
  hardware->type = type;
  hardware->vendor_id = vendor_id;
  hardware->device_id = device_id;
  hardware->vendor = std::move(vendor);
  hardware->metadata = lend_key_values(metadata, hardware->lent);
  return hardware;
}

struct Machine {
  Machine() {
    for (const os::Hardware& found : os::find_hardware()) {
      hardware.push_back(lent.lend(make_hardware(static_cast<OrtHardwareDeviceType>(found.kind), found.vendor_id,
                                                 found.device_id, found.vendor, found.metadata)));
    }
  }

  std::vector<const OrtHardwareDevice*> hardware;
  LentHandles lent;
};

struct BuiltIn {
  BuiltIn() {
    auto cpu = std::make_shared<EpDeviceObject>();
    cpu->provider = kCpuProvider;
    cpu->vendor = "ferrule";
    cpu->hardware = machine_hardware().front();
    cpu->metadata = {{"version", version()}};
    cpu->seal(lent.lend(cpu));
    devices.push_back(std::move(cpu));
    for (const cuda::GpuInfo& gpu : cuda::usable_gpus()) add(gpu);
  }

  void add(const cuda::GpuInfo& gpu) {
    const DeviceMemory::AddressSpace space = cuda::address_space(gpu.ordinal);
    auto device = std::make_shared<EpDeviceObject>();
    device->provider = cuda::kProvider;
    device->vendor = "ferrule";
    device->type = OrtHardwareDeviceType::Gpu;
    device->hardware = lent.lend(
        make_hardware(device->type, space.vendor, 0, "NVIDIA", {{"Description", gpu.name}, {"Discrete", "1"}}));
    device->metadata = {{"version", version()}};
    device->options = {{"device_id", std::to_string(gpu.ordinal)}};
    device->own_memory = memory_info_of(cuda::kMemoryName, space);
    device->seal(lent.lend(device));
    devices.push_back(std::move(device));
  }

  EpDevices devices;
  LentHandles lent;
};

std::string text_from(const char* (*get)(const OrtEpFactory*), const OrtEpFactory* factory) {
  return get != nullptr ? text_or_empty(get(factory)) : "";
}

}  // namespace

const std::vector<const OrtHardwareDevice*>& machine_hardware() {
  return process_wide<Machine>().hardware;
}

const EpDevices& built_in_devices() {
  return process_wide<BuiltIn>().devices;
}

void EpDeviceObject::seal(const OrtEpDevice* its_handle) {
  metadata_handle = lend_key_values(metadata, lent);
  options_handle = lend_key_values(options, lent);
  handle = its_handle;
}

std::shared_ptr<const EpDeviceObject> device_of(const OrtEpDevice* handle) {
  const Locked<EpDeviceObject> device(handle);
  if (device->handle == nullptr) refuse("the device is not one of a registered library");
  return device.share();
}

EpDevices devices_of(const OrtEpDevice* const* handles, size_t count) {
  if (count == 0) refuse("Must provide at least one OrtEpDevice");
  EpDevices devices;
  for (const OrtEpDevice* handle : array(handles, count, "the array of devices")) {
    devices.push_back(device_of(handle));
    if (devices.back()->provider != devices.front()->provider || devices.back()->factory != devices.front()->factory)
      refuse("All OrtEpDevice values in ep_devices must have the same execution provider");
  }
  return devices;
}

std::vector<const OrtHardwareDevice*> hardware_of(const EpDevices& devices) {
  std::vector<const OrtHardwareDevice*> hardware;
  for (const auto& device : devices) hardware.push_back(device->hardware);
  return hardware;
}

void CreateHardwareDevice(OrtHardwareDeviceType type, uint32_t vendor_id, uint32_t device_id, const char* vendor,
                          const OrtKeyValuePairs* metadata, OrtHardwareDevice** out) {
  publish(out, make_hardware(type, vendor_id, device_id, required(vendor, "the vendor"), key_values_of(metadata)));
}

void ReleaseHardwareDevice(OrtHardwareDevice* hardware) {
  if (std::ranges::count(machine_hardware(), hardware) > 0) refuse("the machine's own hardware cannot be released");
  release<HardwareObject>(hardware);
}

void GetNumHardwareDevices(const OrtEnv* env, size_t* out) {
  check_handle<EnvObject>(env);
  result(out) = machine_hardware().size();
}

void GetHardwareDevices(const OrtEnv* env, const OrtHardwareDevice** out, size_t room) {
  check_handle<EnvObject>(env);
  publish_list(machine_hardware(), out, room);
}

OrtHardwareDeviceType HardwareDevice_Type(const OrtHardwareDevice* hardware) {
  return Hardware(hardware)->type;
}

uint32_t HardwareDevice_VendorId(const OrtHardwareDevice* hardware) {
  return Hardware(hardware)->vendor_id;
}

const char* HardwareDevice_Vendor(const OrtHardwareDevice* hardware) {
  return Hardware(hardware)->vendor.c_str();
}

uint32_t HardwareDevice_DeviceId(const OrtHardwareDevice* hardware) {
  return Hardware(hardware)->device_id;
}

const OrtKeyValuePairs* HardwareDevice_Metadata(const OrtHardwareDevice* hardware) {
  return Hardware(hardware)->metadata;
}

void CreateEpDevice(OrtEpFactory* factory, const OrtHardwareDevice* hardware, const OrtKeyValuePairs* metadata,
                    const OrtKeyValuePairs* options, OrtEpDevice** out) {
  if (handles::is_handle(required(factory, "the factory"))) refuse("expected an OrtEpFactory, found a handle");
  auto device = std::make_shared<EpDeviceObject>();
  device->factory = factory;
  device->hardware = hardware;
  device->type = Hardware(hardware)->type;
  device->provider = text_from(factory->GetName, factory);
  device->vendor = text_from(factory->GetVendor, factory);
  device->metadata = key_values_of(metadata);
  device->metadata["version"] = text_from(member_since(23, factory, &OrtEpFactory::GetVersion), factory);
  device->options = key_values_of(options);
  publish(out, std::move(device));
}

void ReleaseEpDevice(OrtEpDevice* device) {
  if (device != nullptr && Locked<EpDeviceObject>(device)->handle != nullptr)
    refuse("a registered device cannot be released");
  release<EpDeviceObject>(device);
}

// Constants go to the same memory as other tensors, so an allocator for them alone is not used.
void EpDevice_AddAllocatorInfo(OrtEpDevice* handle, const OrtMemoryInfo* info) {
  OrtAllocatorType allocator{};
  MemoryInfoGetType(info, &allocator);
  const bool is_own = MemoryInfoGetDeviceMemType(info) == OrtDeviceMemoryType::Default;
  const Locked<EpDeviceObject> device(handle);
  if (device->handle != nullptr) refuse("a registered device cannot be changed");
  if (allocator != OrtAllocatorType::ReadOnly) (is_own ? device->own_memory : device->host_accessible_memory) = info;
}

const char* EpDevice_EpName(const OrtEpDevice* device) {
  return Pin<EpDeviceObject>(device)->provider.c_str();
}

const char* EpDevice_EpVendor(const OrtEpDevice* device) {
  return Pin<EpDeviceObject>(device)->vendor.c_str();
}

const OrtKeyValuePairs* EpDevice_EpMetadata(const OrtEpDevice* device) {
  return device_of(device)->metadata_handle;
}

const OrtKeyValuePairs* EpDevice_EpOptions(const OrtEpDevice* device) {
  return device_of(device)->options_handle;
}

const OrtHardwareDevice* EpDevice_Device(const OrtEpDevice* device) {
  return Pin<EpDeviceObject>(device)->hardware;
}

const OrtMemoryInfo* EpDevice_MemoryInfo(const OrtEpDevice* device, OrtDeviceMemoryType kind) {
  return Locked<EpDeviceObject>(device)->memory(kind);
}

}  // namespace ferrule::ort
