// NVIDIA's driver, as far as ferrule needs to spell it. The stand-in in tests/cuda compares this with NVIDIA's header.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace ferrule::cuda::driver {

using Handle = void*;
using Address = std::uint64_t;

constexpr int kOutOfMemory = 2;
constexpr int kMultiprocessors = 16;
constexpr int kMajorVersion = 75;
constexpr int kMinorVersion = 76;
constexpr unsigned kMappedToDevice = 2;
// Its work waits for that of the default stream, on which most programs fill their tensors.
constexpr unsigned kBlockingStream = 0;

struct KernelNode {
  Handle function;
  std::array<unsigned, 3> grid;
  std::array<unsigned, 3> block;
  unsigned shared_bytes = 0;
  void** arguments;
  std::array<void*, 3> unused{};
};

// Each gives 0, or an error's number.
struct Functions {
#define FUNCTION(name, suffix, parameters) int(*name##suffix) parameters;  // NOLINT(bugprone-macro-parentheses)
#include "cuda/driver.inc"
#undef FUNCTION
};

}  // namespace ferrule::cuda::driver
