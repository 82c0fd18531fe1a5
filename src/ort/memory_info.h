#pragma once

#include "base/device_memory.h"
#include "ort/api.h"

namespace ferrule::ort {

// Memory infos are shared by content and kept for the process, so no handle to one can dangle.
OrtMemoryInfo* cpu_memory(OrtAllocatorType type = OrtAllocatorType::Device);
OrtMemoryInfo* memory_info_of(const DeviceMemory* device);
OrtMemoryInfo* memory_info_of(const std::string& name, const DeviceMemory::AddressSpace& space);

bool is_memory_info(const void* pointer) noexcept;
bool is_host_memory(const OrtMemoryInfo* info);
// Refuses memory that the CPU cannot read.
void check_host_memory(const OrtMemoryInfo* info);
DeviceMemory::AddressSpace space_of(const OrtMemoryInfo* info);

}  // namespace ferrule::ort
