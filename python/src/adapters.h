#pragma once

#include <nanobind/nanobind.h>

#include "ort/adapter.h"

namespace ferrule::python {

struct PythonAdapter {
  std::shared_ptr<const ort::Adapter> object;
};

void add_adapters(nanobind::module_& module);

}  // namespace ferrule::python
