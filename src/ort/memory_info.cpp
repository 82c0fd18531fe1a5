#include "ort/memory_info.h"

#include <map>
#include <string_view>
#include <tuple>

#include "ort/foreign.h"
#include "ort/handles.h"

namespace ferrule::ort {
namespace {

struct MemoryInfoObject {
  std::string name = "Cpu";
  OrtAllocatorType allocator_type = OrtAllocatorType::Device;
  OrtMemType memory_type = OrtMemType::Default;
  OrtMemoryInfoDeviceType device_type = OrtMemoryInfoDeviceType::Cpu;
  OrtDeviceMemoryType device_memory_type = OrtDeviceMemoryType::Default;
  uint32_t vendor = 0;
  int id = 0;

  auto operator<=>(const MemoryInfoObject& other) const = default;
};

// The ABI calls an OrtMemoryInfo opaque. But the plug-ins that are built from ONNX Runtime's own tree, such as
// WebGPU's, read its members and pass structs of their own. So this one object is an address, with that layout.
struct KnownLayout {
  std::string name;
  OrtMemType memory_type;
  OrtAllocatorType allocator_type;
  std::int8_t device_type;
  std::int8_t device_memory_type;
  std::int16_t id;
  uint32_t vendor;
  size_t alignment;
};

struct Entry {
  KnownLayout layout;
  const MemoryInfoObject* object;
};

// A pointer is checked by its place here. Pages that are never touched cost nothing.
constexpr size_t kMostInfos = 1 << 16;
alignas(Entry) constinit std::array<std::byte, kMostInfos * sizeof(Entry)> entries{};
constinit std::atomic<size_t> entry_count = 0;

OrtMemoryInfo* shared(const MemoryInfoObject& info) {
  struct Known {
    Mutex mutex;
    std::map<MemoryInfoObject, OrtMemoryInfo*> addresses;
  };
  auto& known = process_wide<Known>();
  const std::scoped_lock lock(known.mutex);
  if (entry_count == kMostInfos && !known.addresses.contains(info))
    refuse("a process can have " + std::to_string(kMostInfos) + " different memory infos", OrtErrorCode::Fail);
  auto& [object, address] = *known.addresses.try_emplace(info).first;
  if (address != nullptr) return address;
  auto* entry = new (&entries[entry_count * sizeof(Entry)])
      Entry{{info.name, info.memory_type, info.allocator_type, static_cast<std::int8_t>(info.device_type),
             static_cast<std::int8_t>(info.device_memory_type), static_cast<std::int16_t>(info.id), info.vendor, 0},
            &object};
  ++entry_count;
  return address = reinterpret_cast<OrtMemoryInfo*>(entry);
}

const MemoryInfoObject* find(const OrtMemoryInfo* info) {
  if (is_memory_info(info)) return reinterpret_cast<const Entry*>(info)->object;
  if (info == nullptr || handles::is_handle(info) || !is_in_provider())
    handles::refuse_handle(HandleKind::MemoryInfo, info);
  const auto& given = *reinterpret_cast<const KnownLayout*>(info);
  const MemoryInfoObject copy{given.name,
                              given.allocator_type,
                              given.memory_type,
                              static_cast<OrtMemoryInfoDeviceType>(given.device_type),
                              static_cast<OrtDeviceMemoryType>(given.device_memory_type),
                              given.vendor,
                              given.id};
  return reinterpret_cast<const Entry*>(shared(copy))->object;
}

constexpr uint32_t kNvidiaPciId = 0x10de;
constexpr uint32_t kAmdPciId = 0x1002;

// A memory info serves as its own OrtMemoryDevice.
const OrtMemoryInfo* as_info(const OrtMemoryDevice* device) {
  return reinterpret_cast<const OrtMemoryInfo*>(device);
}

}  // namespace

bool is_memory_info(const void* pointer) noexcept {
  const auto offset = reinterpret_cast<std::uintptr_t>(pointer) - reinterpret_cast<std::uintptr_t>(entries.data());
  return offset < entry_count * sizeof(Entry) && offset % sizeof(Entry) == 0;
}

OrtMemoryInfo* cpu_memory(OrtAllocatorType type) {
  struct Usual {
    OrtMemoryInfo* device = shared({.allocator_type = OrtAllocatorType::Device});
    OrtMemoryInfo* arena = shared({.allocator_type = OrtAllocatorType::Arena});
  };
  const Usual& usual = process_wide<Usual>();
  if (type == OrtAllocatorType::Device) return usual.device;
  return type == OrtAllocatorType::Arena ? usual.arena : shared({.allocator_type = type});
}

OrtMemoryInfo* memory_info_of(const DeviceMemory* device) {
  return device == nullptr ? cpu_memory() : memory_info_of(device->name(), device->space());
}

OrtMemoryInfo* memory_info_of(const std::string& name, const DeviceMemory::AddressSpace& space) {
  return shared({.name = name,
                 .device_type = static_cast<OrtMemoryInfoDeviceType>(space.kind),
                 .vendor = space.vendor,
                 .id = space.index});
}

bool is_host_memory(const OrtMemoryInfo* info) {
  const MemoryInfoObject* memory = find(info);
  return memory->device_type == OrtMemoryInfoDeviceType::Cpu ||
         memory->device_memory_type == OrtDeviceMemoryType::HostAccessible;
}

void check_host_memory(const OrtMemoryInfo* info) {
  if (!is_host_memory(info)) refuse("expected memory that the CPU can read, found " + find(info)->name);
}

DeviceMemory::AddressSpace space_of(const OrtMemoryInfo* info) {
  const MemoryInfoObject* memory = find(info);
  return {static_cast<int>(memory->device_type), memory->vendor, memory->id};
}

// Any name is accepted: Node's client describes GPU memory even for a run on the CPU, and aborts if that fails.
void CreateMemoryInfo(const char* name, OrtAllocatorType allocator_type, int id, OrtMemType memory_type,
                      OrtMemoryInfo** out) {
  MemoryInfoObject info{
      .name = required(name, "the name"), .allocator_type = allocator_type, .memory_type = memory_type};
  if (info.name != "Cpu") {
    info.device_type = OrtMemoryInfoDeviceType::Gpu;
    info.vendor = info.name.starts_with("Cuda") ? kNvidiaPciId : info.name.starts_with("Hip") ? kAmdPciId : 0;
    info.id = id;
    if (info.name.ends_with("Pinned")) info.device_memory_type = OrtDeviceMemoryType::HostAccessible;
  }
  result(out) = shared(info);
}

void CreateMemoryInfo_V2(const char* name, OrtMemoryInfoDeviceType device_type, uint32_t vendor, int32_t id,
                         OrtDeviceMemoryType device_memory_type, size_t /*alignment*/, OrtAllocatorType allocator_type,
                         OrtMemoryInfo** out) {
  const bool is_default = device_memory_type == OrtDeviceMemoryType::Default;
  result(out) = shared({.name = required(name, "the name"),
                        .allocator_type = allocator_type,
                        .memory_type = is_default ? OrtMemType::Default : OrtMemType::CpuOutput,
                        .device_type = device_type,
                        .device_memory_type = device_memory_type,
                        .vendor = vendor,
                        .id = id});
}

void CreateCpuMemoryInfo(OrtAllocatorType allocator_type, OrtMemType memory_type, OrtMemoryInfo** out) {
  result(out) = memory_type == OrtMemType::Default
                    ? cpu_memory(allocator_type)
                    : shared({.allocator_type = allocator_type, .memory_type = memory_type});
}

void ReleaseMemoryInfo(OrtMemoryInfo* info) {
  if (info != nullptr) find(info);
}

void CompareMemoryInfo(const OrtMemoryInfo* a, const OrtMemoryInfo* b, int* out) {
  result(out) = find(a) == find(b) ? 0 : -1;
}

void MemoryInfoGetName(const OrtMemoryInfo* info, const char** out) {
  result(out) = find(info)->name.c_str();
}

void MemoryInfoGetId(const OrtMemoryInfo* info, int* out) {
  result(out) = find(info)->id;
}

void MemoryInfoGetMemType(const OrtMemoryInfo* info, OrtMemType* out) {
  result(out) = find(info)->memory_type;
}

void MemoryInfoGetType(const OrtMemoryInfo* info, OrtAllocatorType* out) {
  result(out) = find(info)->allocator_type;
}

void MemoryInfoGetDeviceType(const OrtMemoryInfo* info, OrtMemoryInfoDeviceType* out) {
  result(out) = find(info)->device_type;
}

OrtDeviceMemoryType MemoryInfoGetDeviceMemType(const OrtMemoryInfo* info) {
  return find(info)->device_memory_type;
}

uint32_t MemoryInfoGetVendorId(const OrtMemoryInfo* info) {
  return find(info)->vendor;
}

const OrtMemoryDevice* MemoryInfo_GetMemoryDevice(const OrtMemoryInfo* info) {
  return reinterpret_cast<const OrtMemoryDevice*>(is_memory_info(info) ? info : shared(*find(info)));
}

bool MemoryDevice_AreEqual(const OrtMemoryDevice* a, const OrtMemoryDevice* b) {
  return space_of(as_info(a)) == space_of(as_info(b)) && MemoryDevice_GetMemoryType(a) == MemoryDevice_GetMemoryType(b);
}

OrtMemoryInfoDeviceType MemoryDevice_GetDeviceType(const OrtMemoryDevice* device) {
  return find(as_info(device))->device_type;
}

OrtDeviceMemoryType MemoryDevice_GetMemoryType(const OrtMemoryDevice* device) {
  return find(as_info(device))->device_memory_type;
}

uint32_t MemoryDevice_GetVendorId(const OrtMemoryDevice* device) {
  return find(as_info(device))->vendor;
}

uint32_t MemoryDevice_GetDeviceId(const OrtMemoryDevice* device) {
  return static_cast<uint32_t>(find(as_info(device))->id);
}

}  // namespace ferrule::ort
