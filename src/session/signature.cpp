#include "session/signature.h"

namespace ferrule {
namespace {

// The words in each message up to the input's name are ONNX Runtime's, which programs match.
[[noreturn]] void reject(std::string_view problem, const ValueInfo& input, const Value& value,
                         const std::string& more) {
  fail(ErrorCode::InvalidArgument, "{} for input: {}{}: expected {}, found {}", problem, escape(input.name), more,
       input.type, value);
}

void check_shape(const ValueInfo& input, const List<Dimension>& declared, const Value& value, bool needs_scalar) {
  const Shape& shape = TensorAccess::shape(TensorAccess::tensor(value));
  if (declared.empty() && (!needs_scalar || shape.element_count() == 1)) return;
  if (shape.rank() != declared.size()) {
    reject("Invalid rank", input, value, format_text(" Got: {} Expected: {}", shape.rank(), declared.size()));
  }
  for (size_t axis = 0; axis < shape.rank(); ++axis) {
    const int64_t size = declared.data()[axis].size;
    if (size < 0 || size == shape[axis]) continue;
    reject("Got invalid dimensions", input, value,
           format_text(" index: {} Got: {} Expected: {}", axis, shape[axis], size));
  }
}

// The shapes declared for the tensors inside a sequence are notes that nothing relies on.
bool has_type(const Value& value, const Type& type) {
  switch (type.kind()) {
    case Kind::None: return true;
    case Kind::Optional: return value.kind() == Kind::None || has_type(value, type.element());
    case Kind::Tensor:
    case Kind::SparseTensor: return value.kind() == Kind::Tensor && TensorAccess::tensor(value).dtype() == type.dtype();
    case Kind::Sequence:
      return value.kind() == Kind::Sequence && (value.items().empty() || has_type(value.items()[0], type.element()));
    case Kind::Map:
      return value.kind() == Kind::Map && value.map_keys().dtype() == type.dtype() &&
             has_type(value.map_values(), type.element());
  }
  return false;
}

}  // namespace

Signature::Signature(std::vector<ValueInfo> entries, std::string_view role)
    : entries_(std::move(entries)), role_(role) {
  for (size_t index = 0; index < size(); ++index) {
    const Type& type = (*this)[index].type;
    positions_.emplace((*this)[index].name, index);
    shapes_.push_back((type.kind() == Kind::Optional ? type.element() : type).shape());
  }
}

size_t Signature::find(std::string_view name, size_t guess) const {
  if (guess < size() && (*this)[guess].name == name) return guess;
  if (const auto found = positions_.find(name); found != positions_.end()) return found->second;
  constexpr size_t kMostListed = 20;
  std::string names;
  for (size_t index = 0; index < std::min(size(), kMostListed); ++index) {
    names += (index > 0 ? ", " : "") + quote((*this)[index].name);
  }
  if (size() > kMostListed) names += format_text(" and {} more", size() - kMostListed);
  fail(ErrorCode::InvalidArgument, "Invalid {} name: {}: expected {}", role_, escape(name),
       size() == 0   ? "none"
       : size() == 1 ? names
                     : "one of " + names);
}

void Signature::check_input(size_t index, const Value& value, bool needs_scalar) const {
  const ValueInfo& input = (*this)[index];
  if (!has_type(value, input.type)) reject("Unexpected input data type", input, value, "");
  if (value.kind() == Kind::Tensor) check_shape(input, shapes_[index], value, needs_scalar);
}

}  // namespace ferrule
