// The processors and accelerators of this machine.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace ferrule::os {

struct Hardware {
  enum class Kind { Cpu, Gpu, Npu };

  Kind kind = Kind::Cpu;
  // PCI's numbers, or 0.
  std::uint32_t vendor_id = 0;
  std::uint32_t device_id = 0;
  std::string vendor{};
  std::map<std::string, std::string, std::less<>> metadata{};
};

// The CPU comes first. Accelerators are found only on Linux.
std::vector<Hardware> find_hardware();

}  // namespace ferrule::os
