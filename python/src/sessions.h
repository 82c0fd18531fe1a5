// Sessions and runs. They are the C ABI's objects, so options, profiles and logs have one set of rules in every
// language.
#pragma once

#include <nanobind/nanobind.h>

#include <memory>
#include <stop_token>

#include "ort/session.h"

namespace ferrule::python {

namespace nb = nanobind;

struct PythonSession {
  explicit PythonSession(std::shared_ptr<ort::SessionObject> loaded) : object(std::move(loaded)) {}
  PythonSession(PythonSession&&) = default;
  PythonSession& operator=(PythonSession&&) = delete;
  ~PythonSession();

  std::shared_ptr<ort::SessionObject> object;
};

// A flag that stops a load or a run from another thread.
struct Stop {
  std::stop_source source;
};

void add_sessions(nb::module_& module);
void add_provider_queries(nb::class_<PythonSession>& session);
void add_runs(nb::class_<PythonSession>& session);

}  // namespace ferrule::python
