// Attributes, as custom operators, providers and the model editor see them.
#include "ort/custom/attributes.h"

#include "ort/value.h"

namespace ferrule::ort {
namespace {

OrtOpAttrType type_of(const AttributeObject& attribute) {
  using enum OrtOpAttrType;
  // In the order of Attribute's alternatives.
  constexpr std::array<OrtOpAttrType, std::variant_size_v<Attribute>> kTypes{Int,  Float,  String,  Tensor,   Undefined,
                                                                             Ints, Floats, Strings, Undefined};
  return attribute.value ? kTypes[attribute.value->index()] : Graph;
}

template <class T>
std::vector<T> list_at(const void* data, size_t count) {
  const auto items = array(static_cast<const T*>(data), count, "the data");
  return {items.begin(), items.end()};
}

Attribute value_from(const void* data, size_t count, OrtOpAttrType type) {
  switch (type) {
    case OrtOpAttrType::Int: return list_at<int64_t>(data, 1)[0];
    case OrtOpAttrType::Float: return list_at<float>(data, 1)[0];
    case OrtOpAttrType::Ints: return list_at<int64_t>(data, count);
    case OrtOpAttrType::Floats: return list_at<float>(data, count);
    case OrtOpAttrType::String:
      return std::string(array(static_cast<const char*>(data), count, "the data").data(), count);
    case OrtOpAttrType::Strings: {
      Strings texts;
      for (const char* text : list_at<const char*>(data, count)) texts.emplace_back(required(text, "a string"));
      return texts;
    }
    default: refuse("an attribute of this type cannot be made");
  }
}

// A list of strings has a NUL after each, and a single string has none.
std::string bytes_of(const Attribute& value) {
  const auto raw = [](const auto* first, size_t count) {
    return std::string(reinterpret_cast<const char*>(first), count * sizeof *first);
  };
  if (const auto* number = std::get_if<int64_t>(&value)) return raw(number, 1);
  if (const auto* number = std::get_if<float>(&value)) return raw(number, 1);
  if (const auto* list = std::get_if<Ints>(&value)) return raw(list->data(), list->size());
  if (const auto* list = std::get_if<Floats>(&value)) return raw(list->data(), list->size());
  if (const auto* text = std::get_if<std::string>(&value)) return *text;
  const auto* texts = std::get_if<Strings>(&value);
  if (texts == nullptr) refuse("only numbers and strings can be read so");
  std::string joined;
  for (const std::string& text : *texts) joined.append(text).push_back('\0');
  return joined;
}

}  // namespace

Attributes attributes_from(const OrtOpAttr* const* handles, size_t count) {
  Attributes attributes;
  for (const OrtOpAttr* handle : array(handles, count, "the array of attributes")) {
    const Pin<AttributeObject> attribute(handle);
    if (!attribute->value) refuse("the attribute " + quote(attribute->name) + " is a graph, which cannot be copied");
    attributes.set(attribute->name, *attribute->value);
  }
  return attributes;
}

void CreateOpAttr(const char* name, const void* data, int count, OrtOpAttrType type, OrtOpAttr** out) {
  if (count < 0) refuse("the length is negative");
  publish(out, std::make_shared<AttributeObject>(required(name, "the name"),
                                                 value_from(data, static_cast<size_t>(count), type)));
}

void ReleaseOpAttr(OrtOpAttr* attribute) {
  release<AttributeObject>(attribute);
}

// Callers learn the size from a call that fails for lack of room.
void ReadOpAttr(const OrtOpAttr* handle, OrtOpAttrType type, void* data, size_t room, size_t* size) {
  result(size) = 0;
  const Pin<AttributeObject> attribute(handle);
  if (type != type_of(*attribute) || !attribute->value)
    refuse("the attribute " + quote(attribute->name) + " has another type", OrtErrorCode::Fail);
  const std::string bytes = bytes_of(*attribute->value);
  *size = bytes.size();
  if (room < bytes.size())
    refuse(format_text("Size of data not large enough: expected {} bytes, found {}", bytes.size(), room),
           OrtErrorCode::Fail);
  std::ranges::copy(bytes, array(static_cast<char*>(data), bytes.size(), "the buffer").begin());
}

void OpAttr_GetName(const OrtOpAttr* attribute, const char** out) {
  result(out) = Pin<AttributeObject>(attribute)->name.c_str();
}

void OpAttr_GetType(const OrtOpAttr* attribute, OrtOpAttrType* out) {
  result(out) = type_of(*Pin<AttributeObject>(attribute));
}

void OpAttr_GetTensorAttributeAsOrtValue(const OrtOpAttr* handle, OrtValue** out) {
  const Pin<AttributeObject> attribute(handle);
  if (type_of(*attribute) != OrtOpAttrType::Tensor)
    refuse("the attribute " + quote(attribute->name) + " is not a tensor");
  publish(out, from_engine(std::get<Tensor>(*attribute->value).clone()));
}

}  // namespace ferrule::ort
