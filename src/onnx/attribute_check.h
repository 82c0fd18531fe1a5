// Keeps a model's attributes from being ignored in silence.
#pragma once

#include <set>

#include "onnx/outline.h"
#include "onnx/read_options.h"

namespace ferrule::onnx {

// An attribute of another version of the operator is refused: Clip-11 with `min` was surely meant to clip. One that no
// version has is removed, with one warning for each operator and name.
class AttributeCheck {
 public:
  explicit AttributeCheck(const ReadOptions& options) : options_(options) {}

  void apply(const NodeOutline& node, const OperatorSpec& spec, NodeHeader& header) {
    apply(node, spec.attributes, header);
  }
  void apply_to_constant(const NodeOutline& node, NodeHeader& header) { apply(node, constant_attributes_, header); }

 private:
  void apply(const NodeOutline& node, const AttributeSpecs& specs, NodeHeader& header);
  void warn(const NodeOutline& node, const std::string& name);

  const ReadOptions& options_;
  // Each form of Constant has one meaning, so all are taken in every opset.
  const AttributeSpecs constant_attributes_{"sparse_value:tensor value:tensor value_float:float value_floats:floats",
                                            "value_int:int value_ints:ints value_string:string value_strings:strings"};
  std::set<std::pair<std::string, std::string>> warned_;
};

}  // namespace ferrule::onnx
