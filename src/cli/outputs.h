// Saving a run's outputs.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "ferrule/model_info.h"
#include "ferrule/value.h"

namespace ferrule::cli {

class OutputWriter {
 public:
  // `target` is a .npz, .npy or .pb file, or else a folder, whose files have the given `format` ("npy" if empty).
  // Outputs that do not fit the target are refused here, before the run has taken its time.
  OutputWriter(std::filesystem::path target, const std::string& format, List<ValueInfo> outputs);

  // Writes all or nothing, and tells where each value went.
  std::vector<std::string> save(const std::vector<NamedValue>& values) const;

 private:
  std::filesystem::path target_;
  List<ValueInfo> outputs_;
  std::string extension_;
  bool is_folder_ = false;
};

}  // namespace ferrule::cli
