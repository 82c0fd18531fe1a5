#include "cuda/gpu.h"

#include <algorithm>
#include <map>
#include <memory>
#include <mutex>

#include "base/error.h"
#include "os/library.h"

namespace ferrule::cuda {
namespace {

constexpr const char* kKernelLibrary = "libferrule_cuda.so";
constexpr int kOldestDriver = 13000;
constexpr int kOldestCapability = 75;

void* open_kernel_library() {
  // The libonnxruntime of an installation lies one folder deeper than its libferrule.
  const std::filesystem::path own = os::path_of_library_at(kKernelLibrary).parent_path();
  for (const std::filesystem::path& folder : {own, own.parent_path(), std::filesystem::path()}) {
    try {
      return os::open_library(folder / kKernelLibrary);
    } catch (const std::runtime_error&) {
      continue;
    }
  }
  return nullptr;
}

void* needed_symbol(void* library, const char* name) {
  void* found = os::find_symbol(library, name);
  if (found == nullptr) throw std::runtime_error(format_text("the symbol {} is missing", name));
  return found;
}

struct Driver {
  Driver() {
    // The kernels come first, so that a program without them never starts the driver.
    void* kernels = open_kernel_library();
    if (kernels == nullptr) return;
    try {
      if (std::string_view(static_cast<const char*>(needed_symbol(kernels, "ferrule_cuda_interface"))) !=
          FERRULE_CUDA_INTERFACE)
        throw std::runtime_error(format_text("{} is of another version of ferrule", kKernelLibrary));
      image = needed_symbol(kernels, "ferrule_cuda_image");
      load(os::open_library("libcuda.so.1"));
      find_gpus();
    } catch (const std::exception& error) {
      gpus.clear();
      absence = error.what();
    }
  }

  void load(void* library) {
#define FUNCTION(name, suffix, parameters) \
  functions.name##suffix = reinterpret_cast<decltype(functions.name##suffix)>(needed_symbol(library, #name #suffix));
#include "cuda/driver.inc"
#undef FUNCTION
  }

  void check(int result, std::string_view doing) const {
    if (result == 0) return;
    const char* name = nullptr;
    if (functions.cuGetErrorName(result, &name) != 0) name = "an unknown error";
    fail(result == driver::kOutOfMemory ? ErrorCode::LimitExceeded : ErrorCode::ProviderFailed,
         "the GPU's driver could not {}: {} ({})", doing, name, result);
  }

  void find_gpus() {
    int version = 0;
    check(functions.cuDriverGetVersion(&version), "tell its version");
    if (version < kOldestDriver)
      throw std::runtime_error(
          format_text("the driver must be for CUDA 13.0 (release 580) or later, found one for {}.{}", version / 1000,
                      version % 1000 / 10));
    check(functions.cuInit(0), "start");
    int count = 0;
    check(functions.cuDeviceGetCount(&count), "count the devices");
    for (int ordinal = 0; ordinal < count; ++ordinal) {
      if (GpuInfo gpu = describe(ordinal); gpu.capability >= kOldestCapability) gpus.push_back(std::move(gpu));
    }
    if (gpus.empty()) absence = format_text("none of the {} GPUs has compute capability 7.5 or more", count);
  }

  GpuInfo describe(int ordinal) const {
    int device = 0;
    check(functions.cuDeviceGet(&device, ordinal), "find a device");
    const auto attribute = [&](int which) {
      int value = 0;
      check(functions.cuDeviceGetAttribute(&value, which, device), "describe a device");
      return value;
    };
    std::array<char, 256> name{};
    check(functions.cuDeviceGetName(name.data(), name.size() - 1, device), "name a device");
    return {ordinal, name.data(), 10 * attribute(driver::kMajorVersion) + attribute(driver::kMinorVersion),
            attribute(driver::kMultiprocessors)};
  }

  driver::Functions functions{};
  const void* image = nullptr;
  std::vector<GpuInfo> gpus;
  std::string absence;

  std::mutex mutex;
  std::map<int, std::unique_ptr<Gpu>> opened;
};

Driver& the_driver() {
  // Never freed, since other threads may run a model while the process exits.
  static auto* const driver = new Driver;
  return *driver;
}

}  // namespace

const std::vector<GpuInfo>& usable_gpus() {
  return the_driver().gpus;
}

const std::string& why_no_gpus() {
  return the_driver().absence;
}

const driver::Functions& calls() {
  return the_driver().functions;
}

void check(int result, std::string_view doing) {
  the_driver().check(result, doing);
}

const Gpu& Gpu::open(int ordinal) {
  const auto info = std::ranges::find(usable_gpus(), ordinal, &GpuInfo::ordinal);
  if (info == usable_gpus().end())
    fail(ErrorCode::ProviderFailed, "device_id {} is none of this machine's {} usable GPUs", ordinal,
         usable_gpus().size());
  const std::scoped_lock lock(the_driver().mutex);
  std::unique_ptr<Gpu>& gpu = the_driver().opened[ordinal];
  if (!gpu) gpu.reset(new Gpu(*info));
  return *gpu;
}

Gpu::Gpu(GpuInfo info) : info_(std::move(info)) {
  int device = 0;
  check(calls().cuDeviceGet(&device, info_.ordinal), "find the device");
  check(calls().cuDevicePrimaryCtxRetain(&context_, device), "open the device");
  const Scope scope(*this);
  driver::Handle module = nullptr;
  check(calls().cuModuleLoadData(&module, the_driver().image), "load the kernels");
  for (size_t index = 0; index < kKernels.size(); ++index) {
    const std::string symbol = std::string("ferrule_") + kKernels[index].name;
    check(calls().cuModuleGetFunction(&functions_[index], module, symbol.c_str()), "find the kernel " + symbol);
  }
}

Gpu::Scope::Scope(const Gpu& gpu) {
  check(calls().cuCtxPushCurrent_v2(gpu.context_), "select the device");
}

Gpu::Scope::~Scope() {
  driver::Handle popped = nullptr;
  calls().cuCtxPopCurrent_v2(&popped);
}

}  // namespace ferrule::cuda
