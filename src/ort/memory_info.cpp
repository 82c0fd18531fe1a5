#include "ort/memory_info.h"

#include <map>
#include <string_view>
#include <tuple>

#include "ort/handles.h"

namespace ferrule::ort {
namespace {

struct MemoryInfoObject : Object<OrtMemoryInfo, HandleKind::MemoryInfo> {
  std::string name = "Cpu";
  OrtAllocatorType allocator_type = OrtAllocatorType::Device;
  OrtMemType memory_type = OrtMemType::Default;
  OrtMemoryInfoDeviceType device_type = OrtMemoryInfoDeviceType::Cpu;
  OrtDeviceMemoryType device_memory_type = OrtDeviceMemoryType::Default;
  uint32_t vendor = 0;
  int id = 0;

  auto content() const {
    return std::tie(name, allocator_type, memory_type, device_type, device_memory_type, vendor, id);
  }
  bool operator<(const MemoryInfoObject& other) const { return content() < other.content(); }
};
using Info = Pin<MemoryInfoObject>;

OrtMemoryInfo* shared(const MemoryInfoObject& info) {
  struct Known {
    Mutex mutex;
    std::map<MemoryInfoObject, OrtMemoryInfo*> handles;
  };
  auto& known = process_wide<Known>();
  const std::scoped_lock lock(known.mutex);
  OrtMemoryInfo*& handle = known.handles[info];
  if (handle == nullptr) handle = open_handle(std::make_shared<MemoryInfoObject>(info));
  return handle;
}

constexpr uint32_t kNvidiaPciId = 0x10de;
constexpr uint32_t kAmdPciId = 0x1002;

}  // namespace

OrtMemoryInfo* cpu_memory(OrtAllocatorType type) {
  struct Usual {
    OrtMemoryInfo* device = shared({.allocator_type = OrtAllocatorType::Device});
    OrtMemoryInfo* arena = shared({.allocator_type = OrtAllocatorType::Arena});
  };
  const Usual& usual = process_wide<Usual>();
  if (type == OrtAllocatorType::Device) return usual.device;
  return type == OrtAllocatorType::Arena ? usual.arena : shared({.allocator_type = type});
}

void check_host_memory(const OrtMemoryInfo* info) {
  const Info memory(info);
  if (memory->device_type == OrtMemoryInfoDeviceType::Cpu) return;
  if (memory->device_memory_type == OrtDeviceMemoryType::HostAccessible) return;
  refuse("expected memory that the CPU can read, found " + memory->name);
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
  if (info != nullptr) check_handle<MemoryInfoObject>(info);
}

void CompareMemoryInfo(const OrtMemoryInfo* a, const OrtMemoryInfo* b, int* out) {
  result(out) = Info(a)->content() == Info(b)->content() ? 0 : -1;
}

void MemoryInfoGetName(const OrtMemoryInfo* info, const char** out) {
  result(out) = Info(info)->name.c_str();
}

void MemoryInfoGetId(const OrtMemoryInfo* info, int* out) {
  result(out) = Info(info)->id;
}

void MemoryInfoGetMemType(const OrtMemoryInfo* info, OrtMemType* out) {
  result(out) = Info(info)->memory_type;
}

void MemoryInfoGetType(const OrtMemoryInfo* info, OrtAllocatorType* out) {
  result(out) = Info(info)->allocator_type;
}

void MemoryInfoGetDeviceType(const OrtMemoryInfo* info, OrtMemoryInfoDeviceType* out) {
  result(out) = Info(info)->device_type;
}

OrtDeviceMemoryType MemoryInfoGetDeviceMemType(const OrtMemoryInfo* info) {
  return Info(info)->device_memory_type;
}

uint32_t MemoryInfoGetVendorId(const OrtMemoryInfo* info) {
  return Info(info)->vendor;
}

}  // namespace ferrule::ort
