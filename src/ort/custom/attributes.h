#pragma once

#include "graph/attributes.h"
#include "ort/handles.h"

namespace ferrule::ort {

// It never changes once it is made.
struct AttributeObject : Object<OrtOpAttr, HandleKind::OpAttr> {
  AttributeObject(std::string its_name, std::optional<Attribute> its_value)
      : name(std::move(its_name)), value(std::move(its_value)) {}

  std::string name;
  std::optional<Attribute> value;  // nothing for a graph
};

// From a caller's array of handles.
Attributes attributes_from(const OrtOpAttr* const* handles, size_t count);

}  // namespace ferrule::ort
