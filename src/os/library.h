// Shared libraries that are opened while the program runs.
#pragma once

#include <filesystem>

namespace ferrule::os {

// Gives the system's own handle, or throws std::runtime_error with its reason. The library is never unloaded, even if
// that handle is closed: its threads and thread-local destructors may outlive any use that ferrule knows of.
void* open_library(const std::filesystem::path& path);
// Null where there is no such symbol. Without a library, it looks in those that the program has loaded.
void* find_symbol(void* library, const char* name);
// The file of the library or program that holds this address. Empty where the system does not tell.
std::filesystem::path path_of_library_at(const void* address);
// Keeps the library that holds this address from being unloaded.
void pin_library_at(const void* address);

}  // namespace ferrule::os
