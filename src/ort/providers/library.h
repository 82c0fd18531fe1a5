// A provider's plug-in library.
#pragma once

#include <filesystem>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "base/function_ref.h"
#include "ort/handles.h"
#include "ort/structs.h"

namespace ferrule::ort {

// Held while a library starts or ends, and during each call of a provider that cannot serve two threads. There is one
// for all of them, since the sessions of a provider often share a context.
std::recursive_mutex& provider_lock();

struct EpDeviceObject;

// Whatever came from it shares it, so its factories outlive their last session and tensor.
class Library : public std::enable_shared_from_this<Library> {
 public:
  // One that is still in use under this name is given again, since plug-ins keep state for the whole process.
  static std::shared_ptr<Library> open(const std::string& name, const std::filesystem::path& path);

  Library(std::string name, std::filesystem::path path);
  Library(const Library&) = delete;
  Library& operator=(const Library&) = delete;
  ~Library();

  // Asks its factories which of the machine's hardware they serve. `lent` gets the handles.
  std::vector<std::shared_ptr<const EpDeviceObject>> find_devices(LentHandles& lent);

  const std::vector<OrtEpFactory*>& factories() const { return factories_; }

 private:
  std::string name_;
  std::filesystem::path path_;
  LentHandles lent_;
  ReleaseEpApiFactoryFn release_ = nullptr;
  std::vector<OrtEpFactory*> factories_;
};

void release_quietly(FunctionRef<void()> release) noexcept;

// Owns something that a provider made. `release` is called under provider_lock, while `keeper` is still alive.
template <class T, class Release>
std::shared_ptr<T> owned(T* made, std::shared_ptr<const void> keeper, Release release) {
  if (made == nullptr) return nullptr;
  return {made, [keeper = std::move(keeper), release](T* given) mutable {
            release_quietly([&] { release(given); });
            keeper.reset();
          }};
}

// For a struct with a Release of its own.
template <class T>
std::shared_ptr<T> owned(T* made, std::shared_ptr<const void> keeper) {
  return owned(made, std::move(keeper), [](T* given) {
    if (given->Release != nullptr) given->Release(given);
  });
}

}  // namespace ferrule::ort
