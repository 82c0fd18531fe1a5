#include "os/library.h"

#include <stdexcept>

#ifdef _WIN32
#include <windows.h>

#include <system_error>
#else
#include <dlfcn.h>
#endif

namespace ferrule::os {

#ifdef _WIN32

void* open_library(const std::filesystem::path& path) {
  // With an absolute path, the libraries that it needs are looked for beside it.
  const bool has_folder = path.has_parent_path();
  HMODULE library = LoadLibraryExW((has_folder ? std::filesystem::absolute(path) : path).c_str(), nullptr,
                                   has_folder ? LOAD_WITH_ALTERED_SEARCH_PATH : 0);
  if (library == nullptr) throw std::runtime_error(std::system_category().message(static_cast<int>(GetLastError())));
  pin_library_at(library);
  return library;
}

void* find_symbol(void* library, const char* name) {
  const HMODULE module = library != nullptr ? static_cast<HMODULE>(library) : GetModuleHandleW(nullptr);
  return reinterpret_cast<void*>(GetProcAddress(module, name));
}

std::filesystem::path path_of_library_at(const void* /*address*/) {
  return {};
}

void pin_library_at(const void* address) {
  HMODULE module = nullptr;
  GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_PIN,
                     static_cast<LPCWSTR>(address), &module);
}

#else

void* open_library(const std::filesystem::path& path) {
  // The empty name would stand for the program itself.
  if (path.empty()) throw std::runtime_error("the path is empty");
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
  if (library == nullptr) throw std::runtime_error(dlerror());
  return library;
}

void* find_symbol(void* library, const char* name) {
  return dlsym(library != nullptr ? library : RTLD_DEFAULT, name);
}

std::filesystem::path path_of_library_at(const void* address) {
  Dl_info found{};
  return dladdr(address, &found) != 0 ? found.dli_fname : "";
}

void pin_library_at(const void* address) {
  Dl_info found{};
  if (dladdr(address, &found) != 0) dlopen(found.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
}

#endif

}  // namespace ferrule::os
