// NVIDIA's driver and its devices. Both are opened on demand, and last as long as the process.
#pragma once

#include <string>
#include <vector>

#include "cuda/driver.h"
#include "cuda/kernel_list.h"

namespace ferrule::cuda {

constexpr const char* kProvider = "CUDAExecutionProvider";

struct GpuInfo {
  int ordinal = 0;
  std::string name{};
  int capability = 0;  // 75 for sm_75
  int multiprocessors = 0;
};

// Those that the kernels can run on. None where the kernels' library or the driver is missing.
const std::vector<GpuInfo>& usable_gpus();
// Why there are none. Empty if the kernels' library is not installed, as most users choose.
const std::string& why_no_gpus();

// Only once usable_gpus has found one.
const driver::Functions& calls();
// Throws for any result of those but success.
void check(int result, std::string_view doing);

// A device, with the kernels loaded. Its context is the primary one, which it shares with PyTorch and the like.
class Gpu {
 public:
  static const Gpu& open(int ordinal);

  // Makes the context the calling thread's, for its lifetime.
  class Scope {
   public:
    explicit Scope(const Gpu& gpu);
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope();
  };

  const GpuInfo& info() const { return info_; }
  driver::Handle function(KernelId id) const { return functions_[static_cast<size_t>(id)]; }

 private:
  explicit Gpu(GpuInfo info);

  GpuInfo info_;
  driver::Handle context_ = nullptr;
  std::array<driver::Handle, kKernels.size()> functions_{};
};

}  // namespace ferrule::cuda
