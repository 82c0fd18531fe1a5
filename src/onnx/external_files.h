#pragma once

#include <map>
#include <memory>

#include "onnx/read_options.h"
#include "onnx/wire.h"

namespace ferrule::onnx {

// The files beside a model that hold its large tensors.
class ExternalFiles {
 public:
  // With an empty path, it refuses all external data.
  static ExternalFiles in_folder(const std::filesystem::path& folder);
  static ExternalFiles beside(const std::filesystem::path& file);

  // These come before the folder. Their bytes must outlive this.
  void add(const FilesInMemory& files);

  // Valid until the next call.
  Source& open(const std::string& location) { return *share(location); }
  // Stays open while the result lives. It fails if the file is not what an earlier call found there.
  std::shared_ptr<Source> share(const std::string& location);
  // The locations that have been opened.
  std::vector<std::string> opened() const;

 private:
  ExternalFiles(std::filesystem::path folder, std::filesystem::path real_folder)
      : folder_(std::move(folder)), real_folder_(std::move(real_folder)) {}

  std::filesystem::path folder_;
  // Where the model really is. Download caches keep a model and its data there, and hand out links to both.
  std::filesystem::path real_folder_;
  FilesInMemory in_memory_;
  // One file is open at a time, since a model may have one for each of thousands of tensors.
  std::string location_;
  std::shared_ptr<Source> source_;
  std::map<std::string, InputFile::Version> opened_;
};

}  // namespace ferrule::onnx
