#include "ort/providers/library.h"

#include <algorithm>

#include <array>
#include <map>

#include "base/error.h"
#include "base/file.h"
#include "ort/foreign.h"
#include "ort/logger.h"
#include "ort/providers/devices.h"
#include "os/library.h"

namespace ferrule::ort {
namespace {

// As many as ONNX Runtime offers room for, or more.
constexpr size_t kMostFactories = 8;
constexpr size_t kMostDevices = 64;

template <class Function>
Function entry_point(void* library, const char* name, const std::filesystem::path& path) {
  void* found = os::find_symbol(library, name);
  if (found == nullptr)
    refuse(format_text("{} is not a provider's plug-in library: Failed to get symbol {}", quote_path(path), name),
           OrtErrorCode::Fail);
  return reinterpret_cast<Function>(found);
}

}  // namespace

std::recursive_mutex& provider_lock() {
  struct Lock {
    std::recursive_mutex mutex;
  };
  return process_wide<Lock>().mutex;
}

void release_quietly(FunctionRef<void()> release) noexcept {
  call_quietly("a provider's release function", [&] {
    const std::scoped_lock lock(provider_lock());
    release();
  });
}

std::shared_ptr<Library> Library::open(const std::string& name, const std::filesystem::path& path) {
  using Open = std::map<std::pair<std::string, std::filesystem::path>, std::weak_ptr<Library>>;
  const std::scoped_lock lock(provider_lock());
  Open& open = process_wide<Open>();
  std::erase_if(open, [](const auto& entry) { return entry.second.expired(); });
  std::shared_ptr<Library> library = open[{name, path}].lock();
  if (!library) open[{name, path}] = library = std::make_shared<Library>(name, path);
  return library;
}

Library::Library(std::string name, std::filesystem::path path) : name_(std::move(name)), path_(std::move(path)) {
  void* library = load_library(path_);
  const auto create = entry_point<CreateEpApiFactoriesFn>(library, "CreateEpFactories", path_);
  release_ = entry_point<ReleaseEpApiFactoryFn>(library, "ReleaseEpFactory", path_);
  const OrtLogger* logger = lent_.lend(std::make_shared<SessionLog>(SessionLog{.logger = process_logger()}));
  std::array<OrtEpFactory*, kMostFactories> made{};
  size_t count = 0;
  call_provider(name_, "start",
                [&] { return create(name_.c_str(), &api_base(), logger, made.data(), made.size(), &count); });
  std::ranges::copy_if(std::span(made).first(std::min(count, made.size())), std::back_inserter(factories_),
                       [](const OrtEpFactory* factory) { return factory != nullptr; });
}

Library::~Library() {
  for (OrtEpFactory* factory : factories_) {
    release_quietly([&] { call_foreign(name_, [&] { return release_(factory); }); });
  }
}

std::vector<std::shared_ptr<const EpDeviceObject>> Library::find_devices(LentHandles& lent) {
  const std::scoped_lock lock(provider_lock());
  const std::vector<const OrtHardwareDevice*>& hardware = machine_hardware();
  std::vector<std::shared_ptr<const EpDeviceObject>> devices;
  for (OrtEpFactory* factory : factories_) {
    std::array<OrtEpDevice*, kMostDevices> made{};
    size_t count = 0;
    call_provider(name_, "list its devices", [&] {
      return required(factory->GetSupportedDevices, "GetSupportedDevices")(factory, hardware.data(), hardware.size(),
                                                                           made.data(), made.size(), &count);
    });
    for (OrtEpDevice* handle : std::span(made).first(std::min(count, made.size()))) {
      if (handle == nullptr) continue;
      const Locked<EpDeviceObject> device(handle);
      lent.adopt(handle);
      device->library = shared_from_this();
      device->metadata["library_path"] = path_.string();
      device->seal(handle);
      devices.push_back(device.share());
    }
  }
  return devices;
}

}  // namespace ferrule::ort
