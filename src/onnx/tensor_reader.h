// Reading TensorProto and SparseTensorProto.
#pragma once

#include <variant>

#include "base/tensor.h"
#include "onnx/external_files.h"

namespace ferrule::onnx {

struct ExternalPlace {
  std::string location;
  Extent extent;
};

// Where a TensorProto's external data is, once it is known to be there.
ExternalPlace find_external_data(Message tensor, ExternalFiles& files);

// Where a tensor is in its file.
struct StoredTensor {
  Extent extent;
  bool is_sparse = false;
};

std::string read_tensor_name(Source& source, StoredTensor stored);

// A tensor whose packed bytes lie in one piece, and are known to be there.
struct RawTensor {
  DType dtype;
  Shape shape;
  std::string location;  // of an external file; empty for the model's own
  uint64_t offset;
};

class TensorReader {
 public:
  TensorReader(Source& source, ExternalFiles& external_files) : source_(&source), external_files_(&external_files) {}

  // A sparse tensor comes back dense.
  Tensor read(StoredTensor stored);
  // The same, but where it is raw and has more than `most_bytes`, this only says where it is.
  std::variant<Tensor, RawTensor> read_or_locate(StoredTensor stored, uint64_t most_bytes);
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
