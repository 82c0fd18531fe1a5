#include "onnx/attribute_reader.h"

#include "onnx/fields.h"
#include "onnx/type_reader.h"

namespace ferrule::onnx {
namespace {

// Calls add(value) at each occurrence of the field. Writers may leave out a zero or an empty value.
template <class T, class Add>
T gather(Message& message, std::uint32_t field, const Add& add) {
  T value{};
  while (message.next(field)) add(value);
  return value;
}

}  // namespace

Attribute read_attribute(Source& source, TensorReader& tensors, const AttributeOutline& attribute) {
  using namespace attribute_field;
  const std::uint32_t field = attribute.field;
  Message message(source, attribute.extent);
  const auto read_tensors = [&] {
    return gather<std::vector<Tensor>>(message, field, [&](auto& list) {
      list.push_back(tensors.read({message.bytes(), field == kSparseTensor || field == kSparseTensors}));
    });
  };
  switch (field) {
    case kFloat: return gather<float>(message, field, [&](float& value) { value = message.real(); });
    case kInt: return gather<int64_t>(message, field, [&](int64_t& value) { value = message.integer(); });
    case kString: return gather<std::string>(message, field, [&](std::string& value) { value = message.text(); });
    case kTypeProto: return gather<Type>(message, field, [&](Type& value) { value = read_type(message.message()); });
    case kInts: return gather<Ints>(message, field, [&](Ints& list) { message.append_integers(list); });
    case kStrings: return gather<Strings>(message, field, [&](Strings& list) { list.push_back(message.text()); });
    case kFloats:
      return gather<Floats>(message, field, [&](Floats& list) {
        const Extent elements = message.fixed_elements(sizeof(float));
        const size_t first = list.size();
        list.resize(first + elements.size / sizeof(float));
        source.read(elements, list.data() + first);
      });
    case kTensors:
    case kSparseTensors: return read_tensors();
    case kTensor:
    case kSparseTensor: {
      const std::vector<Tensor> list = read_tensors();
      require(list.size() == 1, "expected one tensor, found {}", list.size());
      return list.front();
    }
    case kGraphs:
    case kTypeProtos: unsupported("lists of graphs and of types are not supported");
    default: fail(ErrorCode::InvalidModel, "it has no value, or one of an unknown type");
  }
}

Tensor constant_value(const Attributes& attributes) {
  require(attributes.entries().size() == 1, "expected one attribute, found {}", attributes.entries().size());
  const std::string& name = attributes.entries().front().first;
  if (name == "value" || name == "sparse_value") return attributes.get<Tensor>(name);
  if (name == "value_int") return Tensor::scalar(attributes.get<int64_t>(name));
  if (name == "value_float") return Tensor::scalar(attributes.get<float>(name));
  if (name == "value_string") return Tensor::from({}, {attributes.get<std::string>(name)});
  if (name == "value_ints") return list_tensor(attributes.get<Ints>(name));
  if (name == "value_floats") return list_tensor(attributes.get<Floats>(name));
  if (name == "value_strings") return list_tensor(attributes.get<Strings>(name));
  fail(ErrorCode::InvalidModel, "expected an attribute that gives a value, found {}", quote(name));
}

}  // namespace ferrule::onnx
