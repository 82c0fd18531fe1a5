// Between Python's objects and the engine's values. Only this file's source knows NumPy.
//
// The plain forms are: an array for a tensor, a list for a sequence, None for nothing, and for a map a pair of arrays
// on the way in and a dict on the way out. A tensor whose elements are packed into bytes is a triple: see Packed in
// ferrule/_ort_value.py. One in a device's memory is a DeviceTensor.
// ferrule/_feeds.py brings everything else to these forms.
#pragma once

#include <nanobind/nanobind.h>

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "ferrule/value.h"

namespace ferrule::ort {
struct ValueObject;
}

namespace ferrule::python {

namespace nb = nanobind;

void import_numpy();

bool is_array(nb::handle object);

// Bytes that are not UTF-8 travel as lone surrogates, as in Python's file names.
nb::object to_text(std::string_view bytes);
std::string from_text(nb::handle text);
std::string from_bytes(nb::handle bytes);

using Owners = std::vector<nb::object>;

// The value uses the memory of the arrays that are added to `owners`, so it must not outlive them.
Value to_value(nb::handle object, Owners& owners);
// The same for a tensor, as the C ABI holds one.
std::shared_ptr<ort::ValueObject> to_value_object(nb::handle tensor, Owners& owners);

// An array shares the memory of its tensor, and keeps it alive.
nb::object to_python(const Value& value);

}  // namespace ferrule::python
