#pragma once

#include <memory>
#include <mutex>
#include <stop_token>

#include "graph/weight.h"
#include "onnx/tensor_reader.h"

namespace ferrule::onnx {

// What a model is read from: its file or the caller's bytes, its external files, and the caller's initializers.
// The Model owns this and its Weights only refer to it, so once the Model is gone nothing is open or can be read.
class ModelFiles : public std::enable_shared_from_this<ModelFiles> {
 public:
  ModelFiles(const std::filesystem::path& path, std::stop_token stop);
  ModelFiles(const GivenBytes& bytes, const std::filesystem::path& folder, std::stop_token stop);

  Source& source() { return *source_; }
  ExternalFiles& external_files() { return external_files_; }

  // Errors in reading it call it `name`.
  Weight weight(const RawTensor& raw, const std::string& name);
  // For a tensor whose memory the caller may reuse after the load.
  Weight borrow(const Tensor& tensor);

 private:
  void convert_other_formats();
  static std::shared_ptr<ModelFiles> checked(const std::weak_ptr<ModelFiles>& files);
  void read(const RawTensor& raw, uint64_t offset, std::span<std::byte> into);

  std::optional<Source> source_;
  std::string converted_;  // the model as ONNX, where it came in another format
  ExternalFiles external_files_;
  std::mutex opening_;  // weights may be read on several threads
  std::string description_;
  std::stop_token stop_;
};

}  // namespace ferrule::onnx
