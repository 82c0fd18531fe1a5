// Reading a ModelProto, and writing it with its external data.
#pragma once

#include <filesystem>

#include "wrap/file/proto.h"

namespace ferrule::wrapping {

Proto read_proto(const std::filesystem::path& path);

// `origin` is the file that the model came from. Its external data is copied to one file, named as `path` with ".data"
// added, unless that would replace the data or the model that it came from; then the data stays where it is.
void write_proto(Proto& model, const std::filesystem::path& origin, const std::filesystem::path& path);

}  // namespace ferrule::wrapping
