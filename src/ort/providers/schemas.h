// Operators' signatures as ONNX and ONNX Runtime publish them. Providers match their kernels by these: by the version
// in which an operator last changed, and by the names of its type constraints.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "graph/attribute_specs.h"
#include "graph/graph.h"

namespace ferrule::ort {

// The domain of standard operators whose images have their channels last.
constexpr std::string_view kChannelsLastDomain = "com.ms.internal.nhwc";

struct Schema {
  struct Operand {
    std::string name;
    std::string type;  // a constraint's name, or a type such as "tensor(int64)"
  };
  struct Constraint {
    std::string name;
    const Strings* allowed;
  };

  std::string domain;
  std::string name;
  int since = 1;
  std::vector<Operand> inputs;
  std::vector<Operand> outputs;
  std::vector<Constraint> constraints;
  AttributeSpecs attributes;
};

// Sorted by domain, name and version.
std::span<const Schema> all_schemas();
// Null where that opset has no such operator.
const Schema* find_schema(std::string_view domain, std::string_view name, int64_t opset);
const Schema* schema_of(const Node& node);

}  // namespace ferrule::ort
