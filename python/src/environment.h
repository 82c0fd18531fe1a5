// What is set for the whole process.
#pragma once

#include <nanobind/nanobind.h>

#include "ort/api.h"

namespace ferrule::python {

// The C ABI's environment, which the module holds from its first use on. It needs the GIL.
ort::OrtEnv* environment();

void add_environment(nanobind::module_& module);
void add_compiler(nanobind::module_& module);

}  // namespace ferrule::python
