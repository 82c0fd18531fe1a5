// Reads any bytes as a .npy file. What reads must also survive being written and read again.
#include "cli/npy/npy.h"

#include <cstdint>
#include <cstdlib>

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace ferrule;
  Tensor tensor;
  try {
    tensor = cli::parse_npy(std::as_bytes(std::span(data, size)));
  } catch (const Error&) {
    return 0;
  }
  const std::string file = cli::to_npy(tensor);
  const Tensor again = cli::parse_npy(std::as_bytes(std::span(file)));
  if (again.dtype() != tensor.dtype() || again.shape() != tensor.shape() || cli::to_npy(again) != file) std::abort();
  return 0;
}
