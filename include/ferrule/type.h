#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "ferrule/dtype.h"
#include "ferrule/list.h"

namespace ferrule {

enum class Kind { None, Tensor, Sequence, Map, Optional, SparseTensor };

struct Dimension {
  std::int64_t size = -1;  // -1 where any size will do
  std::string name;        // may be empty

  bool operator==(const Dimension&) const = default;
};

// The declared type of an input or output.
class FERRULE_API Type {
 public:
  Type() = default;  // Kind::None: not known
  static Type tensor(DType dtype);
  static Type tensor(DType dtype, List<Dimension> shape);
  static Type sparse(const Type& tensor);
  static Type sequence(const Type& element);
  static Type map(DType key, const Type& value);
  static Type optional(const Type& element);

  Kind kind() const noexcept { return kind_; }
  // A tensor's element type, or a map's key type.
  DType dtype() const noexcept { return dtype_; }
  // False where even the rank is unknown.
  bool has_shape() const noexcept { return has_shape_; }
  List<Dimension> shape() const { return shape_; }
  // What a sequence or an optional holds, or a map's value type.
  Type element() const { return element_ ? *element_ : Type(); }

 private:
  Type(Kind kind, DType dtype, const Type& element);

  Kind kind_ = Kind::None;
  DType dtype_ = DType::Undefined;
  bool has_shape_ = false;
  List<Dimension> shape_;
  std::shared_ptr<const Type> element_;
};

// "float32[batch, 3, ?]", "float32[...]" where the rank is unknown, "sequence<map<string, float32[]>>"
FERRULE_API std::string to_string(const Type& type);

}  // namespace ferrule
