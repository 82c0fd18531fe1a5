#include "wrap/upgrade/old_node.h"

#include <algorithm>

#include "onnx/attribute_reader.h"

namespace ferrule::wrapping {
namespace {

using attribute_field::kName;
using attribute_field::kOfType;
using attribute_field::kReference;

// The field that holds the value. The first IR version has no `type`.
Proto::Number value_field(const Proto& attribute) {
  const int64_t type = attribute.integer(attribute_field::kType);
  if (type > 0 && type < std::ssize(kOfType)) return kOfType[type];
  const auto* found = std::ranges::find_if(kOfType, [&](Proto::Number number) { return attribute.has(number); });
  return found != std::end(kOfType) ? *found : 0;
}

Attribute value_of(const Proto& attribute) {
  const std::string bytes = attribute.bytes();
  Source source(std::as_bytes(std::span(bytes)));
  ExternalFiles no_files = ExternalFiles::in_folder({});
  TensorReader tensors(source, no_files);
  return read_attribute(source, tensors, {.field = value_field(attribute), .extent = {0, bytes.size()}});
}

Tensor tensor_of(const std::string& name, const Attribute& value) {
  const char* kind = std::holds_alternative<Ints>(value)     ? "value_ints"
                     : std::holds_alternative<Floats>(value) ? "value_floats"
                     : std::holds_alternative<float>(value)  ? "value_float"
                                                             : "value_int";
  return with_context([&] { return "attribute " + quote(name); }, [&] { return constant_value({{kind, value}}); });
}

}  // namespace

OldNode::OldNode(Proto proto, const Surroundings& surroundings)
    : op_type(proto.text(node_field::kOpType)),
      inputs(proto.texts(node_field::kInput)),
      outputs(proto.texts(node_field::kOutput)),
      add(surroundings.names),
      add_after(surroundings.names),
      proto_(std::move(proto)),
      surroundings_(surroundings),
      spec_(surroundings.operators.find("", op_type, std::max(surroundings.opset, kOldestOpset))),
      first_inputs_(inputs) {
  add.prefix = add_after.prefix = outputs.empty() ? op_type : outputs.front();
}

void OldNode::set_input(size_t index, const std::string& name) {
  if (name.empty() && index >= inputs.size()) return;
  inputs.resize(std::max(inputs.size(), index + 1));
  inputs[index] = name;
}

Fact OldNode::fact(size_t index) const {
  const bool has_name = index < first_inputs_.size() && !first_inputs_[index].empty();
  return has_name && surroundings_.facts != nullptr ? surroundings_.facts->of_value(first_inputs_[index]) : Fact();
}

bool OldNode::is_read(size_t output) const {
  return output < outputs.size() && !outputs[output].empty() && surroundings_.names.is_read(outputs[output]);
}

std::string OldNode::detach_output(size_t index) {
  require(index < outputs.size(), "output {} is missing", index);
  return std::exchange(outputs[index], add.fresh_name(op_type));
}

Proto* OldNode::find(std::string_view attribute) {
  for (Proto* candidate : proto_.children(node_field::kAttribute)) {
    if (candidate->text(kName) == attribute) return candidate;
  }
  return nullptr;
}

Attributes OldNode::get(std::string_view attribute) {
  const Proto* found = find(attribute);
  Attributes result;
  if (spec_ != nullptr) result.use_defaults(spec_->attributes, surroundings_.opset);
  if (found == nullptr) return result;
  if (!found->text(kReference).empty()) {
    unsupported("its new form depends on the attribute {}, which each call of the function sets", quote(attribute));
  }
  result.set(attribute, value_of(*found));
  return result;
}

Attributes OldNode::take(std::string_view attribute) {
  Attributes taken = get(attribute);
  erase(attribute);
  return taken;
}

NodeHeader OldNode::take_header() {
  NodeHeader header{.op_type = op_type, .opset = surroundings_.opset};
  Strings names;
  for (const Proto* attribute : proto_.children(node_field::kAttribute)) {
    if (value_field(*attribute) != attribute_field::kGraph) names.push_back(attribute->text(kName));
  }
  for (const std::string& name : names) {
    const Attributes taken = take(name);
    for (const auto& entry : taken.entries()) header.attributes.set(name, entry.second);
  }
  return header;
}

void OldNode::set(const std::string& attribute, const Attribute& value) {
  erase(attribute);
  proto_.add(node_field::kAttribute, make_attribute(attribute, value));
}

void OldNode::erase(std::string_view attribute) {
  proto_.erase_if(node_field::kAttribute, [&](const Proto& candidate) { return candidate.text(kName) == attribute; });
}

std::string OldNode::take_as_value(std::string_view attribute) {
  const Proto* found = find(attribute);
  if (found == nullptr) return "";
  if (!surroundings_.sure_attributes.contains(found->text(kReference))) {
    const Attributes taken = take(attribute);
    const Tensor value = tensor_of(std::string(attribute), taken.entries().front().second);
    return value.size() > 0 ? add.constant(value) : "";
  }
  // A Constant can refer to the function's attribute just as well.
  Proto reference(found->bytes());
  const Proto::Number field = value_field(reference);
  const bool is_list = field == attribute_field::kInts || field == attribute_field::kFloats;
  const bool is_float = field == attribute_field::kFloat || field == attribute_field::kFloats;
  reference.set(kName, format_text("value_{}{}", is_float ? "float" : "int", is_list ? "s" : ""));
  erase(attribute);
  std::string value = add("Constant", {});
  add.nodes.back().add(node_field::kAttribute, std::move(reference));
  return value;
}

std::string OldNode::like_input(const std::string& float_value) {
  if (float_value.empty() || fact(0).dtype == DType::Float32) return float_value;
  return add("CastLike", {float_value, input(0)});
}

std::string OldNode::take_like_input(std::string_view attribute) {
  return like_input(has(attribute) ? take_as_value(attribute)
                                   : add.constant(Tensor::scalar(get(attribute).get<float>(attribute))));
}

void OldNode::append_to(Body body) {
  proto_.set(node_field::kOpType, op_type);
  proto_.set(node_field::kInput, inputs);
  proto_.set(node_field::kOutput, outputs);
  add.nodes.push_back(std::move(proto_));
  add.append_to(body);
  add_after.append_to(body);
}

}  // namespace ferrule::wrapping
