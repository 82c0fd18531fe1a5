#pragma once

#include <string>

#include "ort/api.h"

namespace ferrule::ort {

// A model of the model editor, as the bytes of a ModelProto.
std::string serialized(const OrtModel* handle);

}  // namespace ferrule::ort
