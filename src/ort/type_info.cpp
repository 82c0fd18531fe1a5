#include "ort/type_info.h"

#include <atomic>
#include <map>
#include <vector>

#include "ort/dense.h"

namespace ferrule::ort {
namespace {

struct ShapeInfoObject : Object<OrtTensorTypeAndShapeInfo, HandleKind::TensorTypeAndShapeInfo> {
  Mutex mutex;
  bool is_view = false;
  ONNXTensorElementDataType element_type = ONNXTensorElementDataType::Undefined;
  bool has_shape = false;
  std::vector<Dimension> dimensions;
};
using ShapeInfo = Locked<ShapeInfoObject>;

// The view of a sequence, a map or an optional.
template <class Opaque, HandleKind kind>
struct ContainerView : Object<Opaque, kind> {
  explicit ContainerView(const Type& type) : key_type(element_type_of(type.dtype())), element(type.element()) {}
  ONNXTensorElementDataType key_type;
  KeptTypeInfo element;
};
using SequenceView = ContainerView<OrtSequenceTypeInfo, HandleKind::SequenceTypeInfo>;
using MapView = ContainerView<OrtMapTypeInfo, HandleKind::MapTypeInfo>;
using OptionalView = ContainerView<OrtOptionalTypeInfo, HandleKind::OptionalTypeInfo>;

std::shared_ptr<ShapeInfoObject> tensor_view(const Type& type) {
  auto view = std::make_shared<ShapeInfoObject>();
  view->is_view = true;
  view->element_type = element_type_of(type.dtype());
  view->has_shape = type.has_shape();
  view->dimensions = type.shape().to_vector();
  return view;
}

void check_mutable(const ShapeInfoObject& info) {
  if (info.is_view) refuse("this OrtTensorTypeAndShapeInfo belongs to an OrtTypeInfo, and is only for reading");
}

void resize(ShapeInfoObject& info, size_t rank) {
  check_mutable(info);
  if (rank > Shape::kMaxRank) {
    refuse("a rank of " + std::to_string(rank) + " is over the limit of " + std::to_string(Shape::kMaxRank));
  }
  info.dimensions.resize(rank);
  info.has_shape = true;
}

// Differs for any two types that differ.
std::string key_of(const Type& type) {
  std::string key = to_string(type.dtype()) + (type.has_shape() ? '[' : '?');
  key += std::to_string(static_cast<int>(type.kind()));
  for (const Dimension& dimension : type.shape()) {
    key += ',' + std::to_string(dimension.size) + ',' + std::to_string(dimension.name.size()) + ',' + dimension.name;
  }
  return type.kind() == Kind::None ? key : key + '<' + key_of(type.element());
}

}  // namespace

struct TypeInfoObject : Object<OrtTypeInfo, HandleKind::TypeInfo> {
  static constexpr uint64_t kKeeperHold = 1;
  static constexpr uint64_t kCallerHold = 2;

  TypeInfoObject(const Type& type, std::string text) : described(type), denotation(std::move(text)) {
    switch (type.kind()) {
      case Kind::Tensor:
      case Kind::SparseTensor: open_view(tensor_view(type)); break;
      case Kind::Sequence: open_view(std::make_shared<SequenceView>(type)); break;
      case Kind::Map: open_view(std::make_shared<MapView>(type)); break;
      case Kind::Optional: open_view(std::make_shared<OptionalView>(type)); break;
      case Kind::None: break;
    }
  }
  TypeInfoObject(const TypeInfoObject&) = delete;
  TypeInfoObject& operator=(const TypeInfoObject&) = delete;
  ~TypeInfoObject() { handles::close(view_kind, view); }

  template <class View>
  void open_view(std::shared_ptr<View> object) {
    view = open_handle(std::move(object));
    view_kind = View::kKind;
  }

  // Null where the type is of another kind, which is no error.
  template <class View>
  const typename View::Handle* view_as() const {
    return view_kind == View::kKind ? static_cast<const typename View::Handle*>(view) : nullptr;
  }

  Type described;
  std::string denotation;
  const void* view = nullptr;
  HandleKind view_kind = HandleKind::End;
  OrtTypeInfo* handle = nullptr;
  // Callers are counted apart from the keeper, so that releasing too often cannot end the keeper's hold.
  std::atomic<uint64_t> holds = kKeeperHold;
};

KeptTypeInfo::KeptTypeInfo(const Type& type, const std::string& denotation)
    : object_(std::make_shared<TypeInfoObject>(type, denotation)) {
  object_->handle = open_handle(object_);
}

KeptTypeInfo::~KeptTypeInfo() {
  const uint64_t remaining = object_->holds -= TypeInfoObject::kKeeperHold;
  if (remaining == 0) handles::close(HandleKind::TypeInfo, object_->handle);
}

void KeptTypeInfo::lend(OrtTypeInfo** out) const {
  result(out) = object_->handle;
  object_->holds += TypeInfoObject::kCallerHold;
}

const OrtTypeInfo* KeptTypeInfo::handle() const {
  return object_->handle;
}

OrtTensorTypeAndShapeInfo* lend_shape_info(const Type& tensor, LentHandles& lent) {
  return lent.lend(tensor_view(tensor));
}

Type type_in(const OrtTypeInfo* info) {
  return Pin<TypeInfoObject>(info)->described;
}

Type type_in(const OrtTensorTypeAndShapeInfo* handle) {
  const ShapeInfo info(handle);
  const bool has_type = info->element_type != ONNXTensorElementDataType::Undefined;
  const DType dtype = has_type ? dtype_from(info->element_type) : DType::Undefined;
  return info->has_shape ? Type::tensor(dtype, info->dimensions) : Type::tensor(dtype);
}

void publish_declared_type(const Type& type, const std::string& denotation, OrtTypeInfo** out) {
  struct Declared {
    Mutex mutex;
    std::map<std::string, KeptTypeInfo> types;
  };
  auto& declared = process_wide<Declared>();
  const std::string key = key_of(type) + denotation;
  const std::scoped_lock lock(declared.mutex);
  declared.types.try_emplace(key, type, denotation).first->second.lend(out);
}

void publish_shape_info(DType dtype, const Shape& shape, OrtTensorTypeAndShapeInfo** out) {
  auto info = std::make_shared<ShapeInfoObject>();
  info->element_type = element_type_of(dtype);
  resize(*info, shape.rank());
  for (size_t axis = 0; axis < shape.rank(); ++axis) info->dimensions[axis].size = shape[axis];
  publish(out, std::move(info));
}

ONNXType onnx_type_of(Kind kind) noexcept {
  switch (kind) {
    case Kind::Tensor: return ONNXType::Tensor;
    case Kind::Sequence: return ONNXType::Sequence;
    case Kind::Map: return ONNXType::Map;
    case Kind::Optional: return ONNXType::Optional;
    case Kind::SparseTensor: return ONNXType::SparseTensor;
    case Kind::None: break;
  }
  return ONNXType::Unknown;
}

void ReleaseTypeInfo(OrtTypeInfo* handle) {
  if (handle == nullptr) return;
  const Pin<TypeInfoObject> info(handle);
  uint64_t holds = info->holds;
  do {
    if (holds < TypeInfoObject::kCallerHold) handles::refuse_handle(HandleKind::TypeInfo, handle);
  } while (!info->holds.compare_exchange_weak(holds, holds - TypeInfoObject::kCallerHold));
  if (holds == TypeInfoObject::kCallerHold) release<TypeInfoObject>(handle);
}

void GetOnnxTypeFromTypeInfo(const OrtTypeInfo* info, ONNXType* out) {
  result(out) = onnx_type_of(Pin<TypeInfoObject>(info)->described.kind());
}

void GetDenotationFromTypeInfo(const OrtTypeInfo* handle, const char** text, size_t* length) {
  const Pin<TypeInfoObject> info(handle);
  result(text) = info->denotation.empty() ? "" : info->denotation.c_str();
  result(length) = info->denotation.size();
}

void CastTypeInfoToTensorInfo(const OrtTypeInfo* info, const OrtTensorTypeAndShapeInfo** out) {
  result(out) = Pin<TypeInfoObject>(info)->view_as<ShapeInfoObject>();
}

void CastTypeInfoToSequenceTypeInfo(const OrtTypeInfo* info, const OrtSequenceTypeInfo** out) {
  result(out) = Pin<TypeInfoObject>(info)->view_as<SequenceView>();
}

void CastTypeInfoToMapTypeInfo(const OrtTypeInfo* info, const OrtMapTypeInfo** out) {
  result(out) = Pin<TypeInfoObject>(info)->view_as<MapView>();
}

void CastTypeInfoToOptionalTypeInfo(const OrtTypeInfo* info, const OrtOptionalTypeInfo** out) {
  result(out) = Pin<TypeInfoObject>(info)->view_as<OptionalView>();
}

void GetSequenceElementType(const OrtSequenceTypeInfo* view, OrtTypeInfo** out) {
  Pin<SequenceView>(view)->element.lend(out);
}

void GetMapKeyType(const OrtMapTypeInfo* view, ONNXTensorElementDataType* out) {
  result(out) = Pin<MapView>(view)->key_type;
}

void GetMapValueType(const OrtMapTypeInfo* view, OrtTypeInfo** out) {
  Pin<MapView>(view)->element.lend(out);
}

void GetOptionalContainedTypeInfo(const OrtOptionalTypeInfo* view, OrtTypeInfo** out) {
  Pin<OptionalView>(view)->element.lend(out);
}

// The ABI gives these out only as views, so there is nothing to release.
void ReleaseSequenceTypeInfo(OrtSequenceTypeInfo* /*view*/) {}
void ReleaseMapTypeInfo(OrtMapTypeInfo* /*view*/) {}

void CreateTensorTypeAndShapeInfo(OrtTensorTypeAndShapeInfo** out) {
  publish(out, std::make_shared<ShapeInfoObject>());
}

void ReleaseTensorTypeAndShapeInfo(OrtTensorTypeAndShapeInfo* info) {
  if (info != nullptr) check_mutable(*Pin<ShapeInfoObject>(info));
  release<ShapeInfoObject>(info);
}

void SetTensorElementType(OrtTensorTypeAndShapeInfo* handle, ONNXTensorElementDataType type) {
  const ShapeInfo info(handle);
  check_mutable(*info);
  info->element_type = type;
}

void SetDimensions(OrtTensorTypeAndShapeInfo* handle, const int64_t* sizes, size_t rank) {
  const ShapeInfo info(handle);
  const auto given = array(sizes, rank, "the array of sizes");
  resize(*info, rank);
  for (size_t axis = 0; axis < rank; ++axis) info->dimensions[axis].size = given[axis];
}

void SetSymbolicDimensions(OrtTensorTypeAndShapeInfo* handle, const char** names, size_t count) {
  const ShapeInfo info(handle);
  const auto given = array(names, count, "the array of names");
  resize(*info, std::max(count, info->dimensions.size()));
  for (size_t axis = 0; axis < count; ++axis) info->dimensions[axis].name = required(given[axis], "a name");
}

void GetTensorElementType(const OrtTensorTypeAndShapeInfo* info, ONNXTensorElementDataType* out) {
  result(out) = ShapeInfo(info)->element_type;
}

bool TensorTypeAndShape_HasShape(const OrtTensorTypeAndShapeInfo* info) {
  return ShapeInfo(info)->has_shape;
}

void GetDimensionsCount(const OrtTensorTypeAndShapeInfo* info, size_t* out) {
  result(out) = ShapeInfo(info)->dimensions.size();
}

void GetDimensions(const OrtTensorTypeAndShapeInfo* handle, int64_t* sizes, size_t capacity) {
  const ShapeInfo info(handle);
  const auto wanted = array(sizes, std::min(capacity, info->dimensions.size()), "the array of sizes");
  for (size_t axis = 0; axis < wanted.size(); ++axis) wanted[axis] = info->dimensions[axis].size;
}

void GetSymbolicDimensions(const OrtTensorTypeAndShapeInfo* handle, const char** names, size_t capacity) {
  const ShapeInfo info(handle);
  const auto wanted = array(names, std::min(capacity, info->dimensions.size()), "the array of names");
  for (size_t axis = 0; axis < wanted.size(); ++axis) {
    // A value's dimensions have no names, and the literal outlives the value.
    const std::string& name = info->dimensions[axis].name;
    wanted[axis] = name.empty() ? "" : name.c_str();
  }
}

void GetTensorShapeElementCount(const OrtTensorTypeAndShapeInfo* handle, size_t* out) {
  const ShapeInfo info(handle);
  size_t count = 1;
  for (const Dimension& dimension : info->dimensions) {
    if (dimension.size < 0) refuse("a shape with a dynamic dimension has no element count", OrtErrorCode::Fail);
    if (__builtin_mul_overflow(count, dimension.size, &count))
      refuse("the element count overflows", OrtErrorCode::Fail);
  }
  result(out) = count;
}

}  // namespace ferrule::ort
