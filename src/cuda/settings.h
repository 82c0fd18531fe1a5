#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "ferrule/precision.h"

namespace ferrule::cuda {

struct Settings {
  int device_id = 0;
  std::size_t memory_limit = SIZE_MAX;
  // The program's own. Null is the default stream.
  std::optional<void*> stream{};
  bool uses_tf32 = true;
  Precision precision = Precision::Default;
  bool joins_nodes = true;
  // For the self-check, whose products are too small to choose the large tiles.
  int tile_size = 0;
};

}  // namespace ferrule::cuda
