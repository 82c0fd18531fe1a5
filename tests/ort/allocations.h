// This program's operator new and mmap, which count allocations and can make one fail.
#pragma once

#include <cstdint>

namespace allocations {

// Blocks from operator new that are in use, and their bytes.
std::int64_t live_blocks();
std::int64_t live_bytes();

// Lets `count` allocations succeed, and fails the next.
void fail_after(std::int64_t count);
// Ends that, and tells whether one failed.
bool stop_failing();

}  // namespace allocations
