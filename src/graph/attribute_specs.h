// The attributes that an operator takes, in every version, with their defaults. Each is one word of a text:
//
//   alpha:float=0.01                a type and a default
//   to:dtype!                       required
//   mode:constant|reflect|edge      a string with these choices; the first is the default, unless it is required
//   split:ints@2-12                 only in opsets 2 to 12
//   axis:int=1@1-12 axis:int=-1@13+ a default that changed with opset 13
#pragma once

#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "graph/attributes.h"

namespace ferrule {

// Flag and DType are integers in a file: 0 or 1, and the number of an element type.
enum class AttributeType { Int, Flag, DType, Float, String, Tensor, Type, Graph, IntList, FloatList, StringList };

struct AttributeSpec {
  std::string name{};
  AttributeType type = AttributeType::Int;
  bool is_required = false;
  std::optional<Attribute> default_value{};
  Strings choices{};
  int64_t first_opset = 1;
  int64_t last_opset = INT64_MAX;

  bool is_in(int64_t opset) const { return first_opset <= opset && opset <= last_opset; }
};

// The word that describes it.
std::string to_string(const AttributeSpec& spec);

class AttributeSpecs {
 public:
  AttributeSpecs() = default;
  // Several texts, so that operators can share one.
  AttributeSpecs(std::initializer_list<std::string_view> texts);

  // The one for `opset`, or else one for another opset. Null where no version has that name.
  const AttributeSpec* find(std::string_view name, int64_t opset) const;

  auto begin() const { return specs_.begin(); }
  auto end() const { return specs_.end(); }

 private:
  std::vector<AttributeSpec> specs_;
};

}  // namespace ferrule
