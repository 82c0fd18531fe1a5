// Type infos and their views. A view is borrowed, and programs use it after releasing what it came from, so a type info
// also has a keeper besides its callers: the process for a declared type, a value for its own type.
#pragma once

#include "ferrule/shape.h"
#include "ferrule/type.h"
#include "ort/handles.h"

namespace ferrule::ort {

// The keeper's hold on a type info.
class KeptTypeInfo {
 public:
  explicit KeptTypeInfo(const Type& type, const std::string& denotation = "");
  KeptTypeInfo(const KeptTypeInfo&) = delete;
  KeptTypeInfo& operator=(const KeptTypeInfo&) = delete;
  ~KeptTypeInfo();

  // Gives the caller a hold too, for ReleaseTypeInfo to end.
  void lend(OrtTypeInfo** out) const;
  // For a caller that only borrows it.
  const OrtTypeInfo* handle() const;

 private:
  std::shared_ptr<struct TypeInfoObject> object_;
};

// Shared by content, and kept for the process.
void publish_declared_type(const Type& type, const std::string& denotation, OrtTypeInfo** out);

// The caller owns it, and may change it.
void publish_shape_info(DType dtype, const Shape& shape, OrtTensorTypeAndShapeInfo** out);

// Valid while `lent` lives.
OrtTensorTypeAndShapeInfo* lend_shape_info(const Type& tensor, LentHandles& lent);

Type type_in(const OrtTypeInfo* info);
Type type_in(const OrtTensorTypeAndShapeInfo* handle);

ONNXType onnx_type_of(Kind kind) noexcept;

}  // namespace ferrule::ort
