#include "ort/adapter.h"

#include <flatbuffers/flatbuffers.h>

#include "base/file.h"
#include "base/flat_buffer.h"
#include "base/function_ref.h"
#include "base/tensor.h"

namespace ferrule::ort {
namespace {

namespace fb = flatbuffers;

constexpr const char* kIdentifier = "TORT";

// The positions of the fields of the two tables.
enum AdapterField { kFormatVersion, kAdapterVersion, kModelVersion, kParameters };
enum ParameterField { kName, kSizes, kType, kData };

std::pair<std::string, Dense> read_parameter(const FlatTable& table) {
  const std::string name(table.bytes(kName));
  const std::vector<int64_t> sizes = table.numbers<int64_t>(kSizes);
  const std::string_view data = table.bytes(kData);
  const DType dtype = dtype_from(static_cast<ONNXTensorElementDataType>(table.number<std::int32_t>(kType)));
  const Shape shape = shape_from(sizes.data(), sizes.size());
  if (dtype == DType::String || Dense::byte_size(dtype, shape) != data.size()) {
    refuse(format_text("the parameter {} of {}{} has {} bytes", quote(name), dtype, shape, data.size()),
           OrtErrorCode::Fail);
  }
  const Tensor copy = copy_of({DType::UInt8, {std::ssize(data)}, const_cast<char*>(data.data())});
  return {name, Dense(dtype, shape, TensorAccess::memory(copy), data.size())};
}

std::shared_ptr<Adapter> read_file(std::span<const std::uint8_t> bytes) try {
  if (bytes.size() < 8 || !fb::BufferHasIdentifier(bytes.data(), kIdentifier))
    refuse("it is not a LoRA adapter", OrtErrorCode::Fail);
  FlatTable::Buffer buffer(bytes);
  const FlatTable root = buffer.root();
  if (const int version = root.number<std::int32_t>(kFormatVersion); version != Adapter::kFormatVersion) {
    refuse(format_text("expected an adapter of format {}, found {}", Adapter::kFormatVersion, version),
           OrtErrorCode::Fail);
  }
  auto adapter = std::make_shared<Adapter>();
  adapter->adapter_version = root.number<std::int32_t>(kAdapterVersion);
  adapter->model_version = root.number<std::int32_t>(kModelVersion);
  size_t copied = 0;
  root.for_each_table(kParameters, [&](const FlatTable& table) {
    // Many parameters could name the same bytes, and so ask for any amount of memory.
    copied += table.bytes(kName).size() + table.bytes(kData).size() + table.bytes<int64_t>(kSizes).size();
    if (copied > bytes.size()) fail(ErrorCode::InvalidFormat, "its parameters overlap");
    adapter->parameters.push_back(read_parameter(table));
  });
  return adapter;
} catch (const ModelError&) {
  refuse("the adapter is damaged", OrtErrorCode::Fail);
}

// The bytes are copied first, so that they are aligned and cannot change between the check and the use.
std::shared_ptr<Adapter> read_bytes(size_t size, FunctionRef<void(std::span<std::byte>)> fill) {
  if (size >= FLATBUFFERS_MAX_BUFFER_SIZE) refuse("an adapter must be under 2 GB");
  const Tensor file = allocate_tensor(DType::UInt8, {static_cast<int64_t>(size)});
  fill(std::as_writable_bytes(TensorView(file).span<std::uint8_t>()));
  return read_file(TensorView(file).span<std::uint8_t>());
}

}  // namespace

std::shared_ptr<Adapter> read_adapter(const std::filesystem::path& path) {
  try {
    const InputFile file(path);
    return read_bytes(file.size(), [&](std::span<std::byte> into) { file.read(0, into); });
  } catch (const CallError& error) {
    refuse(format_text("{}: {}", quote_path(path), error.what()), error.code());
  } catch (const Error& error) {
    fail(error.code(), "{}: {}", quote_path(path), error.what());
  }
}

void write_adapter(const Adapter& adapter, const std::filesystem::path& path) {
  fb::FlatBufferBuilder builder;
  std::vector<fb::Offset<fb::Table>> parameters;
  for (const auto& [name, tensor] : adapter.parameters) {
    if (tensor.dtype() == DType::String) refuse(format_text("the parameter {} holds strings", quote(name)));
    // The margin is for the tables.
    if (builder.GetSize() + tensor.byte_size() + name.size() + (1U << 20U) >= FLATBUFFERS_MAX_BUFFER_SIZE)
      refuse("an adapter must be under 2 GB");
    const auto text = builder.CreateString(name);
    const auto sizes = builder.CreateVector(tensor.shape().to_vector());
    builder.ForceVectorAlignment(tensor.byte_size(), 1, sizeof(int64_t));
    const auto data = builder.CreateVector(static_cast<const std::uint8_t*>(tensor.data()), tensor.byte_size());
    const fb::uoffset_t start = builder.StartTable();
    builder.AddOffset(fb::FieldIndexToOffset(kName), text);
    builder.AddOffset(fb::FieldIndexToOffset(kSizes), sizes);
    builder.AddElement<std::int32_t>(fb::FieldIndexToOffset(kType),
                                     static_cast<std::int32_t>(element_type_of(tensor.dtype())), 0);
    builder.AddOffset(fb::FieldIndexToOffset(kData), data);
    parameters.emplace_back(builder.EndTable(start));
  }
  const auto list = builder.CreateVector(parameters);
  const fb::uoffset_t start = builder.StartTable();
  builder.AddElement<std::int32_t>(fb::FieldIndexToOffset(kFormatVersion), Adapter::kFormatVersion, 0);
  builder.AddElement<std::int32_t>(fb::FieldIndexToOffset(kAdapterVersion), adapter.adapter_version, 0);
  builder.AddElement<std::int32_t>(fb::FieldIndexToOffset(kModelVersion), adapter.model_version, 0);
  builder.AddOffset(fb::FieldIndexToOffset(kParameters), list);
  builder.Finish(fb::Offset<fb::Table>(builder.EndTable(start)), kIdentifier);
  write_file(path, {reinterpret_cast<const char*>(builder.GetBufferPointer()), builder.GetSize()});
}

// An allocator would only say which device to copy the tensors to.
void CreateLoraAdapter(const PathChar* path, OrtAllocator* /*allocator*/, OrtLoraAdapter** out) {
  publish(out, read_adapter(required(path, "the path")));
}

void CreateLoraAdapterFromArray(const void* bytes, size_t size, OrtAllocator* /*allocator*/, OrtLoraAdapter** out) {
  const std::span given = array(static_cast<const std::byte*>(bytes), size, "the adapter's bytes");
  publish(out, read_bytes(size, [&](std::span<std::byte> into) { std::ranges::copy(given, into.begin()); }));
}

void ReleaseLoraAdapter(OrtLoraAdapter* adapter) {
  release<Adapter>(adapter);
}

}  // namespace ferrule::ort
