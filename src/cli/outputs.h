// Saving the outputs of a run, or of a run for each of many pictures.
#pragma once

#include <filesystem>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "cli/staging.h"
#include "ferrule/model_info.h"
#include "ferrule/value.h"

namespace ferrule::cli {

class OutputWriter {
 public:
  // `target` is a .npz, .npy, .pb or .png file, a pipe or a device, or else a folder. `format` is that of the last
  // three ("npy" if empty).
  // Outputs that do not fit the target are refused here, before the run has taken its time. `pictures` are the inputs
  // of many runs, and are never written over.
  OutputWriter(std::filesystem::path target, const std::string& format, List<ValueInfo> outputs,
               const std::vector<std::filesystem::path>& pictures = {});

  // Tells where each value will go. The values of one of many runs are named after its `picture`.
  std::vector<std::string> add(const std::vector<NamedValue>& values, const std::filesystem::path& picture = {});
  // Nothing appears before this.
  void commit();

 private:
  std::string distinct_name(const std::string& wanted);

  std::filesystem::path target_;
  List<ValueInfo> outputs_;
  std::string extension_;
  bool is_folder_ = false;
  std::set<std::filesystem::path> pictures_;
  std::set<std::string> taken_names_;
  std::optional<StagedFiles> files_;
  std::vector<NamedValue> archived_;
};

}  // namespace ferrule::cli
