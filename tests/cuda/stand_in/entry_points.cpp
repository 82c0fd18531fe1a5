// The product's kernels, compiled for the host.
#include <cstring>

#include "instructions.h"
// After the words that it is written in.
#include "cuda/kernels/all.cu"

namespace stand_in {

const Function* find_function(const char* name) {
  using namespace ferrule::cuda;
#define KERNEL(name, Arguments, threads)                                                                   \
  Function{"ferrule_" #name, [](const void* given) { body::name(*static_cast<const Arguments*>(given)); }, \
           sizeof(Arguments), threads},
  static constexpr std::array kFunctions{
#include "cuda/kernels/kernels.inc"
  };
  const auto* found =
      std::ranges::find_if(kFunctions, [&](const Function& function) { return std::strcmp(function.name, name) == 0; });
  return found != kFunctions.end() ? found : nullptr;
}

}  // namespace stand_in
