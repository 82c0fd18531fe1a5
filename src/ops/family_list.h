// The families of operators that this build has.
#pragma once

#include <string_view>
#include <vector>

#include "ops/table.h"

namespace ferrule {

struct NamedFamily {
  std::string_view name;  // as in the CMake option FERRULE_OPERATORS
  OperatorFamily (*operators)();
};
std::vector<NamedFamily> built_families();

// For the end of a message about an unknown operator. Empty in a full build.
std::string_view small_build_advice();
// Stands in for the `make` of an operator that a small build leaves out.
[[noreturn]] std::shared_ptr<const Operator> refuse_unlisted(const Node& node);

}  // namespace ferrule
