#include "os/hardware.h"

#include <filesystem>
#include <fstream>
#include <set>

namespace ferrule::os {
namespace {

namespace fs = std::filesystem;

constexpr std::uint32_t kIntel = 0x8086;
constexpr std::uint32_t kAmdProcessors = 0x1022;
constexpr std::uint32_t kAmdGraphics = 0x1002;
constexpr std::uint32_t kNvidia = 0x10de;

std::string vendor_name(std::uint32_t id) {
  if (id == kAmdProcessors || id == kAmdGraphics) return "AMD";
  return id == kIntel ? "Intel" : id == kNvidia ? "NVIDIA" : "";
}

Hardware processor() {
  std::uint32_t vendor = 0;
#ifdef __x86_64__
  __builtin_cpu_init();
  vendor = __builtin_cpu_is("intel") ? kIntel : __builtin_cpu_is("amd") ? kAmdProcessors : 0;
#endif
  return {.vendor_id = vendor, .vendor = vendor_name(vendor)};
}

// 0 where the file cannot be read.
std::uint32_t read_number(const fs::path& file) {
  std::uint32_t number = 0;
  std::ifstream(file) >> std::hex >> number;
  return number;
}

}  // namespace

std::vector<Hardware> find_hardware() {
  // The top byte of a PCI class.
  constexpr std::uint32_t kDisplayController = 0x03;
  constexpr std::uint32_t kProcessingAccelerator = 0x12;
  std::error_code absent;
  const std::set<fs::path> devices(fs::directory_iterator("/sys/bus/pci/devices", absent), {});
  std::vector<Hardware> found{processor()};
  for (const fs::path& device : devices) {
    const std::uint32_t kind = read_number(device / "class") >> 16U;
    const bool is_npu = kind == kProcessingAccelerator || fs::exists(device / "accel", absent);
    if (kind != kDisplayController && !is_npu) continue;
    const std::uint32_t vendor = read_number(device / "vendor");
    Hardware& added = found.emplace_back(Hardware{is_npu ? Hardware::Kind::Npu : Hardware::Kind::Gpu, vendor,
                                                  read_number(device / "device"), vendor_name(vendor)});
    added.metadata["pci_bus_id"] = device.filename().string();
    if (vendor == kNvidia) added.metadata["Discrete"] = std::string("1");
  }
  return found;
}

}  // namespace ferrule::os
