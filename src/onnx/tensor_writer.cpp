#include "onnx/tensor_writer.h"

#include "onnx/fields.h"

namespace ferrule::onnx {
namespace {

std::string pack(const TensorView& tensor, size_t bits) {
  const auto count = static_cast<size_t>(tensor.size());
  std::string packed((count * bits + 7) / 8, '\0');
  for (size_t index = 0; index < count; ++index) {
    const size_t first_bit = index * bits;
    const unsigned pair = (std::to_integer<unsigned>(tensor.bytes()[index]) & ((1U << bits) - 1)) << (first_bit % 8);
    packed[first_bit / 8] |= static_cast<char>(pair);
    if (pair > 0xFF) packed[first_bit / 8 + 1] |= static_cast<char>(pair >> 8U);
  }
  return packed;
}

// protozero drops a nested message that stays empty, but an empty shape or dimension has a meaning.
void write_tensor_type(MessageWriter& message, const Type& type) {
  message.add_int32(type_field::kElement, static_cast<int>(type.dtype()));
  if (!type.has_shape()) return;
  std::string shape;
  for (const Dimension& dimension : type.shape()) {
    std::string fields;
    if (dimension.size >= 0) {
      MessageWriter(fields).add_int64(type_field::kSize, dimension.size);
    } else if (!dimension.name.empty()) {
      MessageWriter(fields).add_string(type_field::kSizeName, dimension.name);
    }
    MessageWriter(shape).add_message(type_field::kDimension, fields);
  }
  message.add_message(type_field::kShape, shape);
}

std::uint32_t field_of(Kind kind) {
  switch (kind) {
    case Kind::Sequence: return type_field::kSequence;
    case Kind::Map: return type_field::kMap;
    case Kind::Optional: return type_field::kOptional;
    case Kind::SparseTensor: return type_field::kSparseTensor;
    default: return type_field::kTensor;
  }
}

}  // namespace

std::filesystem::path DataFile::path_for(const std::filesystem::path& model) {
  return std::filesystem::path(model) += ".data";
}

DataFile DataFile::beside(const std::filesystem::path& model) {
  return {OutputFile(path_for(model)), path_for(model).filename().string()};
}

uint64_t DataFile::start_tensor() {
  // The format recommends offsets that are a multiple of the page size.
  constexpr size_t kPage = 4096;
  file.write(std::string((kPage - file.size() % kPage) % kPage, '\0'));
  return file.size();
}

TensorStore DataFile::store() {
  return [this](std::string_view /*name*/, const TensorView& /*tensor*/,
                std::string_view bytes) -> std::optional<ExternalBytes> {
    if (bytes.size() < threshold) return std::nullopt;
    const uint64_t offset = start_tensor();
    file.write(bytes);
    return ExternalBytes{location, offset, bytes.size()};
  };
}

std::vector<std::pair<std::string, std::string>> ExternalBytes::entries() const {
  return {{"location", location}, {"offset", std::to_string(offset)}, {"length", std::to_string(length)}};
}

void write_tensor(MessageWriter& message, std::string_view name, const TensorView& tensor, const TensorStore& store) {
  for (const int64_t size : tensor.shape) message.add_int64(tensor_field::kDims, size);
  message.add_int32(tensor_field::kDataType, static_cast<int>(tensor.dtype));
  write_text(message, tensor_field::kName, name);
  if (tensor.dtype == DType::String) {
    for (const std::string& text : tensor.span<std::string>()) {
      check_message_size(text.size());
      message.add_bytes(tensor_field::kStrings, text);
    }
    return;
  }
  const auto bits = static_cast<size_t>(stored_bits(tensor.dtype));
  const std::string packed = bits < 8 ? pack(tensor, bits) : "";
  const std::string_view bytes =
      bits < 8 ? packed : std::string_view(static_cast<const char*>(tensor.memory), tensor.byte_size());
  if (const std::optional<ExternalBytes> place = store && !bytes.empty() ? store(name, tensor, bytes) : std::nullopt) {
    for (const auto& [key, value] : place->entries()) write_property(message, tensor_field::kExternalData, key, value);
    return message.add_enum(tensor_field::kDataLocation, 1);
  }
  check_message_size(bytes.size());
  if (!bytes.empty()) message.add_bytes(tensor_field::kRaw, bytes.data(), bytes.size());
}

void write_type(MessageWriter& message, const Type& type) {
  if (type.kind() == Kind::None) return;
  MessageWriter inner(message, field_of(type.kind()));
  if (type.kind() == Kind::Tensor || type.kind() == Kind::SparseTensor) return write_tensor_type(inner, type);
  if (type.kind() == Kind::Map) inner.add_int32(type_field::kMapKey, static_cast<int>(type.dtype()));
  MessageWriter element(inner, type.kind() == Kind::Map ? type_field::kMapValue : type_field::kElement);
  write_type(element, type.element());
}

void write_value_info(MessageWriter& graph, std::uint32_t field, const std::string& name, const Type& type) {
  MessageWriter value(graph, field);
  value.add_string(value_info_field::kName, name);
  MessageWriter type_message(value, value_info_field::kType);
  write_type(type_message, type);
}

void write_text(MessageWriter& message, std::uint32_t field, std::string_view text) {
  if (!text.empty()) message.add_string(field, text.data(), text.size());
}

void write_property(MessageWriter& message, std::uint32_t field, std::string_view key, std::string_view value) {
  MessageWriter entry(message, field);
  entry.add_string(pair_field::kKey, std::string(key));
  entry.add_string(pair_field::kValue, std::string(value));
}

void check_message_size(size_t bytes) {
  if (bytes > kMessageBytes) fail(ErrorCode::LimitExceeded, "{} bytes are over the format's limit of 2 GiB", bytes);
}

}  // namespace ferrule::onnx
