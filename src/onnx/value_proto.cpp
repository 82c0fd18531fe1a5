#include "onnx/value_proto.h"

#include "base/convert.h"
#include "base/limits.h"
#include "onnx/fields.h"
#include "onnx/tensor_reader.h"
#include "onnx/tensor_writer.h"

namespace ferrule::onnx {
namespace {

// A message is called by the field that would hold it in a sequence.
std::uint32_t field_of(Kind kind) {
  switch (kind) {
    case Kind::Sequence: return container_field::kSequence;
    case Kind::Map: return container_field::kMap;
    case Kind::Optional: return container_field::kOptional;
    case Kind::SparseTensor: return container_field::kSparseTensor;
    default: return container_field::kTensor;
  }
}

class ValueReader {
 public:
  ValueReader(Source& source, ExternalFiles& external_files) : tensors_(source, external_files) {}

  // `type` gives what the file cannot: the element type of an empty map.
  Value read(Message message, std::uint32_t field, const Type& type, int depth) {
    if (depth > limits::kTypeDepth) {
      fail(ErrorCode::LimitExceeded, "values are nested deeper than the limit of {}", limits::kTypeDepth);
    }
    if (field <= container_field::kSparseTensor) {
      return tensors_.read({message.whole(), field == container_field::kSparseTensor});
    }
    if (field == container_field::kMap) return read_map(message, type, depth);
    std::vector<Value> items = read_items(message, type, depth);
    if (field == container_field::kSequence) return Value::sequence(std::move(items));
    require(items.size() <= 1, "an optional holds {} values", items.size());
    return items.empty() ? Value() : items.front();
  }

 private:
  std::vector<Value> read_items(Message message, const Type& type, int depth) {
    std::vector<Value> items;
    while (message.next()) {
      const std::uint32_t field = message.field();
      require(field <= container_field::kOptional, "expected {}, found another kind of value", type);
      if (field >= container_field::kTensor) items.push_back(read(message.message(), field, type.element(), depth + 1));
    }
    return items;
  }

  Value read_map(Message message, const Type& type, int depth) {
    DType key_type = DType::Undefined;
    Ints numbers;
    std::vector<std::string> texts;
    std::vector<Value> items;
    while (message.next()) {
      if (message.field() == map_field::kKeyType) key_type = dtype_from_number(message.integer());
      if (message.field() == map_field::kKeys) message.append_integers(numbers);
      if (message.field() == map_field::kStringKeys) texts.push_back(message.text());
      if (message.field() == map_field::kValues) items = read_items(message.message(), type, depth);
    }
    require(kKeyTypes.contains(key_type), "a map's keys must be integers or strings, found {}", key_type);
    const Tensor keys = key_type == DType::String ? list_tensor(texts) : converted(list_tensor(numbers), key_type);
    DType dtype = items.empty() ? type.element().dtype() : items.front().tensor().dtype();
    if (dtype == DType::Undefined) dtype = DType::Float32;
    const Tensor values(dtype, {std::ssize(items)});
    for (size_t index = 0; index < items.size(); ++index) {
      const Tensor item = items[index].tensor();
      require(item.dtype() == dtype && item.size() == 1, "a map's values must each be one {}, found {}", dtype, item);
      copy_elements(dtype, item.raw_data(), TensorView(values).bytes() + index * element_size(dtype), 1);
    }
    return Value::map(keys, values);
  }

  using Ints = std::vector<int64_t>;
  static constexpr DTypeSet kKeyTypes = types::kIntegers | DType::String;

  TensorReader tensors_;
};

void write_kind(MessageWriter& message, std::uint32_t field) {
  message.add_int32(container_field::kKind, static_cast<int>(field - container_field::kKind));
}

void write_map(MessageWriter& message, const Tensor& keys, const TensorView& values) {
  message.add_int32(map_field::kKeyType, static_cast<int>(keys.dtype()));
  if (keys.dtype() == DType::String) {
    for (const std::string& key : keys.values<std::string>()) message.add_bytes(map_field::kStringKeys, key);
  } else {
    for (const int64_t key : to_integers(keys)) message.add_int64(map_field::kKeys, key);
  }
  MessageWriter sequence(message, map_field::kValues);
  write_kind(sequence, container_field::kTensor);
  for (size_t index = 0; index < keys.size(); ++index) {
    MessageWriter item(sequence, container_field::kTensor);
    write_tensor(item, "", {values.dtype, {}, values.bytes() + index * element_size(values.dtype)});
  }
}

// Sparse tensors are dense in memory, and are written so.
Kind kind_to_write(const Value& value, const Type& type) {
  if (type.kind() == Kind::SparseTensor) return Kind::Tensor;
  if (type.kind() != Kind::None) return type.kind();
  return value.kind() == Kind::None ? Kind::Optional : value.kind();
}

void write_value(MessageWriter& message, std::string_view name, const Value& value, const Type& type) {
  const Kind kind = kind_to_write(value, type);
  if (kind == Kind::Tensor) return write_tensor(message, name, value.tensor());
  write_text(message, container_field::kName, name);
  if (kind == Kind::Map) return write_map(message, value.map_keys(), value.map_values());
  const List<Value> items = kind == Kind::Sequence       ? value.items()
                            : value.kind() == Kind::None ? List<Value>()
                                                         : List<Value>{value};
  const std::uint32_t field = field_of(kind_to_write(items.empty() ? Tensor() : items[0], type.element()));
  write_kind(message, field);
  for (const Value& item : items) {
    MessageWriter inner(message, field);
    write_value(inner, "", item, type.element());
  }
}

NamedValue read_named_value(Source& source, ExternalFiles external_files, const Type& type) {
  const std::uint32_t field = field_of(type.kind());
  const bool is_tensor = field <= container_field::kSparseTensor;
  require(source.size() > 0 || !is_tensor, "it is empty (0 bytes)");
  Message message(source);
  NamedValue named{.value = ValueReader(source, external_files).read(message, field, type, 0)};
  if (is_tensor) {
    named.name = read_tensor_name(source, {message.whole(), field == container_field::kSparseTensor});
  } else if (message.next(container_field::kName)) {
    named.name = message.text();
  }
  return named;
}

}  // namespace

NamedValue read_value_proto(const std::filesystem::path& path, const Type& type) {
  Source source(path);
  try {
    return read_named_value(source, ExternalFiles::beside(path), type);
  } catch (const ModelError& error) {
    fail(ErrorCode::InvalidFormat, "expected {} in ONNX's format, but {}",
         type.kind() == Kind::None ? "a tensor" : to_string(type),
         recognize_other_content(source).value_or(error.what()));
  }
}

std::string serialize_value(const NamedValue& value, const Type& type) {
  std::string bytes;
  MessageWriter message(bytes);
  write_value(message, value.name, value.value, type);
  check_message_size(bytes.size());
  return bytes;
}

}  // namespace ferrule::onnx
