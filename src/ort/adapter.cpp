#include "ort/adapter.h"

#include <flatbuffers/flatbuffers.h>

#include "base/file.h"
#include "base/function_ref.h"
#include "base/tensor.h"

namespace ferrule::ort {
namespace {

namespace fb = flatbuffers;

constexpr const char* kIdentifier = "TORT";

// Where each field of the two tables lies in its vtable.
enum AdapterField : fb::voffset_t { kFormatVersion = 4, kAdapterVersion = 6, kModelVersion = 8, kParameters = 10 };
enum ParameterField : fb::voffset_t { kName = 4, kSizes = 6, kType = 8, kData = 10 };

using Tables = fb::Vector<fb::Offset<fb::Table>>;

// Each field is verified as it is read.
class Reader {
 public:
  explicit Reader(const Tensor& file)
      : bytes_(file.data<std::uint8_t>()), size_(file.size()), verifier_(bytes_, size_) {}

  std::shared_ptr<Adapter> read() {
    if (size_ < 8 || !fb::BufferHasIdentifier(bytes_, kIdentifier))
      refuse("it is not a LoRA adapter", OrtErrorCode::Fail);
    check(verifier_.VerifyOffset(0) != 0);
    const fb::Table& root = *fb::GetRoot<fb::Table>(bytes_);
    check(root.VerifyTableStart(verifier_));
    if (const int version = number(root, kFormatVersion); version != Adapter::kFormatVersion)
      refuse(format_text("expected an adapter of format {}, found {}", Adapter::kFormatVersion, version),
             OrtErrorCode::Fail);
    auto adapter = std::make_shared<Adapter>();
    adapter->adapter_version = number(root, kAdapterVersion);
    adapter->model_version = number(root, kModelVersion);
    const auto& parameters = list<Tables>(root, kParameters);
    for (fb::uoffset_t index = 0; index < parameters.size(); ++index) {
      check(verifier_.VerifyOffset(static_cast<size_t>(parameters.Data() - bytes_) + index * sizeof(fb::uoffset_t)) !=
            0);
      adapter->parameters.push_back(parameter(*parameters.Get(index)));
    }
    return adapter;
  }

 private:
  static void check(bool holds) {
    if (!holds) refuse("the adapter is damaged", OrtErrorCode::Fail);
  }

  int number(const fb::Table& table, fb::voffset_t field) {
    check(table.VerifyField<std::int32_t>(verifier_, field, sizeof(std::int32_t)));
    return table.GetField<std::int32_t>(field, 0);
  }

  template <class List>
  const List& list(const fb::Table& table, fb::voffset_t field) {
    check(table.VerifyOffsetRequired(verifier_, field));
    const auto* found = table.GetPointer<const List*>(field);
    check(verifier_.VerifyVector(found));
    return *found;
  }

  std::pair<std::string, Dense> parameter(const fb::Table& table) {
    check(table.VerifyTableStart(verifier_));
    const auto& name = list<fb::Vector<char>>(table, kName);
    const auto& stored_sizes = list<fb::Vector<std::int64_t>>(table, kSizes);
    const auto& data = list<fb::Vector<std::uint8_t>>(table, kData);
    const DType dtype = dtype_from(static_cast<ONNXTensorElementDataType>(number(table, kType)));
    verifier_.EndTable();
    // Many parameters could name the same bytes, and so ask for any amount of memory.
    check((copied_ += name.size() + data.size() + stored_sizes.size()) <= size_);
    std::vector<int64_t> sizes(stored_sizes.size());
    std::copy_n(stored_sizes.Data(), sizes.size() * sizeof(int64_t), reinterpret_cast<std::uint8_t*>(sizes.data()));
    const Shape shape = shape_from(sizes.data(), sizes.size());
    std::string text(name.data(), name.size());
    if (dtype == DType::String || Dense::byte_size(dtype, shape) != data.size()) {
      refuse(format_text("the parameter {} of {}{} has {} bytes", quote(text), dtype, shape, data.size()),
             OrtErrorCode::Fail);
    }
    const Tensor copy = copy_of({DType::UInt8, {int64_t{data.size()}}, const_cast<std::uint8_t*>(data.data())});
    return {std::move(text), Dense(dtype, shape, TensorAccess::memory(copy), data.size())};
  }

  const std::uint8_t* bytes_;
  size_t size_;
  fb::Verifier verifier_;
  size_t copied_ = 0;
};

// The bytes are copied first, so that they are aligned and cannot change between the check and the use.
std::shared_ptr<Adapter> read_bytes(size_t size, FunctionRef<void(std::span<std::byte>)> fill) {
  if (size >= FLATBUFFERS_MAX_BUFFER_SIZE) refuse("an adapter must be under 2 GB");
  const Tensor file = allocate_tensor(DType::UInt8, {static_cast<int64_t>(size)});
  fill(std::as_writable_bytes(TensorView(file).span<std::uint8_t>()));
  return Reader(file).read();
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
    builder.AddOffset(kName, text);
    builder.AddOffset(kSizes, sizes);
    builder.AddElement<std::int32_t>(kType, static_cast<std::int32_t>(element_type_of(tensor.dtype())), 0);
    builder.AddOffset(kData, data);
    parameters.emplace_back(builder.EndTable(start));
  }
  const auto list = builder.CreateVector(parameters);
  const fb::uoffset_t start = builder.StartTable();
  builder.AddElement<std::int32_t>(kFormatVersion, Adapter::kFormatVersion, 0);
  builder.AddElement<std::int32_t>(kAdapterVersion, adapter.adapter_version, 0);
  builder.AddElement<std::int32_t>(kModelVersion, adapter.model_version, 0);
  builder.AddOffset(kParameters, list);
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
