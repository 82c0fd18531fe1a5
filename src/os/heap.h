#pragma once

#include <cstddef>

namespace ferrule::os {

// Memory from the C library's heap, or null. Except on Windows, free() takes it too.
void* allocate_aligned(std::size_t bytes, std::size_t alignment);
void free_aligned(void* memory);

}  // namespace ferrule::os
