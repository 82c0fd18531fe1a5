// ONNX Runtime, or any library with its C interface, to compare with.
#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <string>

#include "ferrule/value.h"

namespace ferrule::cli {

// A model in that library, with its inputs.
struct Peer {
  std::string name;  // such as "ONNX Runtime 1.32.0"
  std::function<void()> run;
  std::function<NamedValues()> outputs;
};

// With 0 threads, the library chooses.
Peer load_peer(const std::filesystem::path& library, const std::filesystem::path& model, int threads,
               const NamedValues& inputs);

}  // namespace ferrule::cli
