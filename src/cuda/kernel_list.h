// The kernels, as the host names them.
#pragma once

#include <array>
#include <cstddef>

#include "cuda/kernels/arguments.h"

namespace ferrule::cuda {

enum class KernelId : std::size_t {
#define KERNEL(name, Arguments, threads) name,
#include "cuda/kernels/kernels.inc"
#undef KERNEL
};

struct KernelInfo {
  const char* name;
  int threads;
};

constexpr std::array kKernels{
#define KERNEL(name, Arguments, threads) KernelInfo{#name, threads},
#include "cuda/kernels/kernels.inc"
#undef KERNEL
};

template <class Arguments>
struct Kernel {
  KernelId id;

  const KernelInfo& info() const { return kKernels[static_cast<std::size_t>(id)]; }
};

namespace kernel {
// NOLINTNEXTLINE(bugprone-macro-parentheses)
#define KERNEL(name, Arguments, threads) constexpr Kernel<Arguments> name{KernelId::name};
#include "cuda/kernels/kernels.inc"
#undef KERNEL
}  // namespace kernel

}  // namespace ferrule::cuda
