#pragma once

#include <nanobind/nanobind.h>

#include <memory>
#include <string>

#include "base/function_ref.h"
#include "ort/key_values.h"
#include "values.h"

namespace ferrule::python {

template <class T>
using Handle = std::unique_ptr<T, void (*)(T*)>;

// For the C ABI's functions, which would silently stop at a NUL.
std::string c_text(nb::handle text);
ort::KeyValues to_key_values(nb::handle dictionary);
nb::dict from_key_values(const ort::KeyValues& entries);

// Sets each option as a C program would. SessionOptions._engine_settings makes `given`, which must outlive the load.
Handle<ort::OrtSessionOptions> to_options(const nb::dict& given, Owners& owners);

// For a function of the C ABI's that calls Python. It takes the GIL, and gives an exception as a status.
ort::OrtStatus* call_python(FunctionRef<void()> call) noexcept;

}  // namespace ferrule::python
