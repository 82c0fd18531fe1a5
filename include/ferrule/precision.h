#pragma once

#include <string>
#include <string_view>

#include "ferrule/export.h"

namespace ferrule {

// How float32 matrix products, convolutions and attention may be computed. Integer products are exact in all three.
enum class Precision {
  // Float32 multiply-adds only.
  Exact,
  // Also methods whose error is of float32's class: about 1e-5 on whole models.
  Default,
  // Never worse than bfloat16 operands with float32 sums. Weights take half the memory.
  Fast,
};

// "exact", "default" or "fast".
FERRULE_API std::string to_string(Precision precision);
// The inverse. Any other text is an InvalidArgument.
FERRULE_API Precision parse_precision(std::string_view name);

}  // namespace ferrule
