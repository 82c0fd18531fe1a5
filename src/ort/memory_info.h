#pragma once

#include "ort/api.h"

namespace ferrule::ort {

// Memory infos are shared by content and kept for the process, so no handle to one can dangle.
OrtMemoryInfo* cpu_memory(OrtAllocatorType type = OrtAllocatorType::Device);

// Refuses memory that the CPU cannot read.
void check_host_memory(const OrtMemoryInfo* info);

}  // namespace ferrule::ort
