#include "onnx/tensor_reader.h"

#include <charconv>
#include <cstring>

#include "base/containers.h"
#include "base/convert.h"
#include "base/limits.h"
#include "onnx/fields.h"

namespace ferrule::onnx {
namespace {

struct Header {
  DType dtype = DType::Undefined;
  Shape shape;
  std::optional<Extent> raw;
  bool is_external = false;
  std::string location;
  uint64_t offset = 0;
  std::optional<uint64_t> length;
};

Shape checked_shape(const std::vector<int64_t>& sizes) {
  for (const int64_t size : sizes) require(size >= 0, "a tensor's shape has the negative size {}", size);
  return sizes;
}

uint64_t parse_byte_count(const std::string& key, const std::string& text) {
  uint64_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  require(error == std::errc() && end == text.data() + text.size(),
          "the {} of external data must be a count of bytes, found {}", key, quote(text));
  return number;
}

void read_external_entry(Message entry, Header& header) {
  std::string key;
  std::string value;
  while (entry.next()) {
    if (entry.field() == pair_field::kKey) key = entry.text();
    if (entry.field() == pair_field::kValue) value = entry.text();
  }
  if (key == "location") header.location = value;
  if (key == "offset") header.offset = parse_byte_count(key, value);
  if (key == "length") header.length = parse_byte_count(key, value);
}

Header read_header(Message message) {
  Header header;
  std::vector<int64_t> sizes;
  int64_t type_number = 0;
  while (message.next()) {
    switch (message.field()) {
      case tensor_field::kDims: message.append_integers(sizes); break;
      case tensor_field::kDataType: type_number = message.integer(); break;
      case tensor_field::kSegment: unsupported("tensors that are stored in segments are not supported");
      case tensor_field::kRaw: header.raw = message.bytes(); break;
      case tensor_field::kExternalData: read_external_entry(message.message(), header); break;
      case tensor_field::kDataLocation: header.is_external = message.integer() == 1; break;
      default: break;
    }
  }
  header.dtype = dtype_from_number(type_number);
  header.shape = checked_shape(sizes);
  return header;
}

uint64_t stored_bytes(const Header& header) {
  return static_cast<uint64_t>(ceil_divide(header.shape.element_count() * stored_bits(header.dtype), 8));
}

// Spreads the packed elements at the front of the tensor to a byte each, from the back so that it works in place.
void unpack(const TensorView& tensor, size_t bits) {
  auto* bytes = static_cast<std::uint8_t*>(tensor.memory);
  for (auto index = static_cast<size_t>(tensor.size()); index-- > 0;) {
    const size_t first_bit = index * bits;
    unsigned pair = bytes[first_bit / 8];
    if (first_bit % 8 + bits > 8) pair |= static_cast<unsigned>(bytes[first_bit / 8 + 1]) << 8U;
    bytes[index] = static_cast<std::uint8_t>((pair >> (first_bit % 8)) & ((1U << bits) - 1));
  }
}

void check_raw(Extent extent, const Header& header) {
  require(header.dtype != DType::String, "strings cannot be stored as raw bytes");
  require(extent.size == stored_bytes(header), "{}{} takes {} bytes, found {}", header.dtype, header.shape,
          stored_bytes(header), extent.size);
}

Tensor read_raw(Source& source, Extent extent, const Header& header) {
  check_raw(extent, header);
  Tensor tensor = allocate_tensor(header.dtype, header.shape);
  const TensorView view(tensor);
  source.read(extent, view.memory);
  if (stored_bits(header.dtype) < 8) unpack(view, static_cast<size_t>(stored_bits(header.dtype)));
  if (header.dtype == DType::Bool) {
    for (std::uint8_t& byte : view.span<std::uint8_t>()) byte = byte != 0 ? 1 : 0;
  }
  return tensor;
}

Extent external_extent(Source& file, const Header& header) {
  // Some exporters write a length of 0 for "as long as the tensor".
  const Extent extent{header.offset, header.length.value_or(0) > 0 ? *header.length : stored_bytes(header)};
  if (extent.offset > file.size() || extent.size > file.size() - extent.offset) {
    fail(ErrorCode::InvalidModel, "{} (expected {} bytes at offset {}, but it has {} in all)",
         recognize_other_content(file).value_or("the file is truncated, or belongs to another model"), extent.size,
         extent.offset, file.size());
  }
  return extent;
}

Tensor read_external(ExternalFiles& files, const Header& header) {
  Source& file = files.open(header.location);
  return read_raw(file, external_extent(file, header), header);
}

std::uint32_t list_field_of(DType dtype) {
  switch (dtype) {
    case DType::Float32:
    case DType::Complex64: return tensor_field::kFloats;
    case DType::Float64:
    case DType::Complex128: return tensor_field::kDoubles;
    case DType::Int64: return tensor_field::kInt64s;
    case DType::UInt32:
    case DType::UInt64: return tensor_field::kUInt64s;
    case DType::String: return tensor_field::kStrings;
    default: return tensor_field::kInt32s;
  }
}

// Reads elements that are in the repeated field for their type.
Tensor read_listed(Message message, const Header& header) {
  const DType dtype = header.dtype;
  const std::uint32_t field = list_field_of(dtype);
  const int bits = stored_bits(dtype);
  const bool is_packed = bits == 2 || bits == 4;
  const size_t width = field == tensor_field::kFloats ? 4 : field == tensor_field::kDoubles ? 8 : element_size(dtype);
  const uint64_t expected = is_packed
                                ? stored_bytes(header)
                                : static_cast<uint64_t>(header.shape.element_count()) * element_size(dtype) / width;
  const auto check = [&](bool condition, std::string_view found) {
    require(condition, "{}{} takes {} stored values, found {}", dtype, header.shape, expected, found);
  };
  // Each value takes a byte at least, so a small file cannot ask for much memory.
  check(expected <= message.whole().size, "fewer");

  Tensor tensor = allocate_tensor(dtype, header.shape);
  const TensorView view(tensor);
  uint64_t count = 0;
  const auto claim = [&](uint64_t values) {
    check(values <= expected - count, "more");
    return view.bytes() + std::exchange(count, count + values) * width;
  };
  while (message.next(field)) {
    if (field == tensor_field::kStrings) {
      assign_text(*reinterpret_cast<std::string*>(claim(1)), message.text());
    } else if (field == tensor_field::kFloats || field == tensor_field::kDoubles) {
      const Extent elements = message.fixed_elements(width);
      message.source().read(elements, claim(elements.size / width));
    } else {
      message.for_each_integer([&](int64_t value) {
        if (dtype == DType::Bool) value = value != 0 ? 1 : 0;
        if (bits == 6) value &= 0x3F;
        std::memcpy(claim(1), &value, width);
      });
    }
  }
  check(count == expected, std::to_string(count));
  if (is_packed) unpack(view, static_cast<size_t>(bits));
  return tensor;
}

// Where the elements are, if they are a list of floats in one piece, which has the bytes of raw data.
std::optional<Extent> find_float_list(Message message, const Header& header) {
  if (header.dtype != DType::Float32 || !message.next(tensor_field::kFloats)) return std::nullopt;
  const Extent elements = message.fixed_elements(sizeof(float));
  const bool is_whole = elements.size == stored_bytes(header) && !message.next(tensor_field::kFloats);
  return is_whole ? std::optional(elements) : std::nullopt;
}

Tensor read_elements(const Message& message, const Header& header, ExternalFiles& files) {
  if (header.is_external) {
    return with_context([&] { return "external data file " + quote(header.location); },
                        [&] { return read_external(files, header); });
  }
  return header.raw && header.raw->size > 0 ? read_raw(message.source(), *header.raw, header)
                                            : read_listed(message, header);
}

struct SparseHeader {
  Extent values;
  std::optional<Extent> indices;
  std::vector<int64_t> sizes;
};

SparseHeader read_sparse_header(Message message) {
  SparseHeader header;
  while (message.next()) {
    if (message.field() == sparse_field::kValues) header.values = message.bytes();
    if (message.field() == sparse_field::kIndices) header.indices = message.bytes();
    if (message.field() == sparse_field::kDims) message.append_integers(header.sizes);
  }
  return header;
}

// Indices are either positions in the flattened tensor, or a row of coordinates for each value.
void scatter(const TensorView& values, const TensorView& indices, const TensorView& dense) {
  const bool is_flat = indices.shape == Shape{values.size()};
  const Shape shape = is_flat ? Shape{dense.size()} : dense.shape;
  require(types::kSigned.contains(indices.dtype) &&
              (is_flat || indices.shape == Shape{values.size(), static_cast<int64_t>(dense.rank())}),
          "a sparse tensor of shape {} with {} values cannot have the indices {}", dense.shape, values.size(), indices);
  const std::vector<int64_t> coordinates = to_integers(indices);
  const auto width = static_cast<int64_t>(element_size(dense.dtype));
  auto coordinate = coordinates.begin();
  for (int64_t index = 0; index < values.size(); ++index) {
    int64_t position = 0;
    for (const int64_t size : shape) {
      require(*coordinate >= 0 && *coordinate < size, "the sparse index {} is outside the shape {}", *coordinate,
              dense.shape);
      position = position * size + *coordinate++;
    }
    copy_elements(dense.dtype, values.bytes() + index * width, dense.bytes() + position * width, 1);
  }
}

}  // namespace

ExternalPlace find_external_data(Message tensor, ExternalFiles& files) {
  const Header header = read_header(tensor);
  return {header.location, with_context([&] { return "external data file " + quote(header.location); },
                                        [&] { return external_extent(files.open(header.location), header); })};
}

std::string read_tensor_name(Source& source, StoredTensor stored) {
  Message message(source, stored.is_sparse ? read_sparse_header({source, stored.extent}).values : stored.extent);
  std::string name;
  while (message.next(tensor_field::kName)) name = message.text();
  return name;
}

Tensor TensorReader::read(StoredTensor stored) {
  return stored.is_sparse ? read_sparse(stored.extent) : read_dense(stored.extent);
}

std::variant<Tensor, RawTensor> TensorReader::read_or_locate(StoredTensor stored, uint64_t most_bytes) {
  if (stored.is_sparse) return read_sparse(stored.extent);
  const Message message(*source_, stored.extent);
  const Header header = read_header(message);
  if (stored_bytes(header) <= most_bytes) return read_elements(message, header, *external_files_);
  const bool is_raw = header.raw && header.raw->size > 0;
  const std::optional<Extent> extent = header.is_external ? find_external_data(message, *external_files_).extent
                                       : is_raw           ? header.raw
                                                          : find_float_list(message, header);
  if (!extent) return read_listed(message, header);
  check_raw(*extent, header);
  return RawTensor{header.dtype, header.shape, header.is_external ? header.location : "", extent->offset};
}

TensorView TensorReader::describe(StoredTensor stored) const {
  if (stored.is_sparse) {
    const SparseHeader sparse = read_sparse_header({*source_, stored.extent});
    return {read_header({*source_, sparse.values}).dtype, checked_shape(sparse.sizes), nullptr};
  }
  const Header header = read_header({*source_, stored.extent});
  return {header.dtype, header.shape, nullptr};
}

Tensor TensorReader::read_dense(Extent extent) const {
  const Message message(*source_, extent);
  return read_elements(message, read_header(message), *external_files_);
}

Tensor TensorReader::read_sparse(Extent extent) {
  const TensorView described = describe({extent, true});
  sparse_bytes_ += described.byte_size();
  if (sparse_bytes_ > limits::kSparseBytes) {
    fail(ErrorCode::LimitExceeded, "with {}, the sparse tensors are over the limit of {} bytes once they are dense",
         described, limits::kSparseBytes);
  }
  const SparseHeader header = read_sparse_header({*source_, extent});
  const Tensor values = read_dense(header.values);
  require(values.dtype() == described.dtype, "the file changed while it was being read");
  Tensor dense(described.dtype, described.shape);
  if (values.size() == 0) return dense;
  require(header.indices.has_value(), "a sparse tensor has values but no indices");
  scatter(values, read_dense(*header.indices), dense);
  return dense;
}

}  // namespace ferrule::onnx
