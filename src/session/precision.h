#pragma once

#include <optional>

#include "ferrule/precision.h"

namespace ferrule {

// The option if it is set, or else what FERRULE_PRECISION names, or else the default.
Precision chosen_precision(std::optional<Precision> option);

}  // namespace ferrule
