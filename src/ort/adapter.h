// LoRA adapters: files of named tensors, which a run takes as further inputs.
#pragma once

#include <filesystem>
#include <string>
#include <utility>
#include <vector>

#include "ort/dense.h"
#include "ort/handles.h"

namespace ferrule::ort {

// It never changes once it is made.
struct Adapter : Object<OrtLoraAdapter, HandleKind::LoraAdapter> {
  static constexpr int kFormatVersion = 1;

  int adapter_version = 0;
  int model_version = 0;
  std::vector<std::pair<std::string, Dense>> parameters;
};

// The file is verified first, and the tensors are copies.
std::shared_ptr<Adapter> read_adapter(const std::filesystem::path& path);
// The file is written whole or not at all.
void write_adapter(const Adapter& adapter, const std::filesystem::path& path);

}  // namespace ferrule::ort
