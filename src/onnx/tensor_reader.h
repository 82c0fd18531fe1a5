// Reading TensorProto and SparseTensorProto.
#pragma once

#include <optional>

#include "base/tensor.h"
#include "onnx/wire.h"

namespace ferrule::onnx {

// The files beside a model that hold its large tensors.
class ExternalFiles {
 public:
  // With an empty path, it refuses all external data.
  static ExternalFiles in_folder(const std::filesystem::path& folder);
  static ExternalFiles beside(const std::filesystem::path& file);

  // Valid until the next call.
  Source& open(const std::string& location);

 private:
  ExternalFiles(std::filesystem::path folder, std::filesystem::path real_folder)
      : folder_(std::move(folder)), real_folder_(std::move(real_folder)) {}

  std::filesystem::path folder_;
  // Where the model really is. Download caches keep a model and its data there, and hand out links to both.
  std::filesystem::path real_folder_;
  // One file is open at a time, since a model may have one for each of thousands of tensors.
  std::string location_;
  std::optional<Source> source_;
};

// Where a tensor is in its file.
struct StoredTensor {
  Extent extent;
  bool is_sparse = false;
};

std::string read_tensor_name(Source& source, StoredTensor stored);

class TensorReader {
 public:
  TensorReader(Source& source, ExternalFiles& external_files) : source_(&source), external_files_(&external_files) {}

  // A sparse tensor comes back dense.
  Tensor read(StoredTensor stored);
  // Its type and shape, with no elements.
  TensorView describe(StoredTensor stored) const;

 private:
  Tensor read_dense(Extent extent) const;
  Tensor read_sparse(Extent extent);

  Source* source_;
  ExternalFiles* external_files_;
  size_t sparse_bytes_ = 0;
};

}  // namespace ferrule::onnx
