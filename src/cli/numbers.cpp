#include "cli/numbers.h"

#include <cmath>
#include <cstring>
#include <protozero/pbf_writer.hpp>

#include "cli/npy/message.h"
#include "ferrule/session.h"

namespace ferrule::cli {
namespace {

using protozero::pbf_writer;

// A model of one Cast node, so that the engine's knowledge of the narrow types need not be repeated here.
// The field numbers are those of onnx.proto.
std::string cast_model(DType from, DType to) {
  constexpr int kIrVersion = 14;
  constexpr int kOpset = 29;
  constexpr int kIntAttribute = 2;
  std::string bytes;
  pbf_writer model(bytes);
  model.add_int64(/*ir_version*/ 1, kIrVersion);
  pbf_writer(model, /*opset_import*/ 8).add_int64(/*version*/ 2, kOpset);
  {
    pbf_writer graph(model, /*graph*/ 7);
    const auto declare = [&](int field, const char* name, DType dtype) {
      pbf_writer value(graph, field);
      value.add_string(/*name*/ 1, name);
      pbf_writer type(value, /*type*/ 2);
      pbf_writer(type, /*tensor_type*/ 1).add_int32(/*elem_type*/ 1, static_cast<int>(dtype));
    };
    declare(/*input*/ 11, "from", from);
    declare(/*output*/ 12, "to", to);
    pbf_writer node(graph, /*node*/ 1);
    node.add_string(/*input*/ 1, "from");
    node.add_string(/*output*/ 2, "to");
    node.add_string(/*op_type*/ 4, "Cast");
    pbf_writer attribute(node, /*attribute*/ 5);
    attribute.add_string(/*name*/ 1, "to");
    attribute.add_int64(/*i*/ 3, static_cast<int>(to));
    attribute.add_int32(/*type*/ 20, kIntAttribute);
  }
  return bytes;
}

// Holds every value of every real type, 64-bit integers too (on x86-64 and on Linux for Arm).
using Exact = long double;

template <class T>
void append_values(const Tensor& tensor, std::vector<Exact>& values) {
  const List<T> list = tensor.values<T>();
  values.insert(values.end(), list.begin(), list.end());
}

std::vector<Exact> exact_values(const Tensor& tensor) {
  std::vector<Exact> values;
  if (tensor.dtype() == DType::UInt64) {
    append_values<std::uint64_t>(tensor, values);
  } else if (is_floating(tensor.dtype())) {
    append_values<double>(cast(tensor, DType::Float64), values);
  } else {
    append_values<std::int64_t>(cast(tensor, DType::Int64), values);
  }
  return values;
}

template <class T>
std::vector<std::string> texts_as(const Tensor& tensor) {
  std::vector<std::string> texts;
  for (const T value : cast(tensor, dtype_of<T>).template values<T>()) texts.push_back(fmt::format("{}", value));
  return texts;
}

template <class Part>
std::vector<std::string> complex_texts(const Tensor& tensor) {
  std::vector<std::string> texts;
  const auto* parts = static_cast<const Part*>(tensor.raw_data());
  for (std::size_t i = 0; i < tensor.size(); ++i)
    texts.push_back(fmt::format("{}{:+}i", parts[2 * i], parts[2 * i + 1]));
  return texts;
}

}  // namespace

bool is_real(DType dtype) {
  return dtype != DType::Undefined && dtype != DType::String && dtype != DType::Complex64 && dtype != DType::Complex128;
}

bool is_floating(DType dtype) {
  return to_string(dtype).find("float") != std::string::npos;
}

Tensor cast(const Tensor& tensor, DType to) {
  if (tensor.dtype() == to) return tensor;
  const std::string model = cast_model(tensor.dtype(), to);
  return Session::from_bytes(std::as_bytes(std::span(model)), {.threads = 1}).run({{"from", tensor}})[0].tensor();
}

Tensor convert_safely(const Tensor& tensor, DType to) {
  const Tensor converted = cast(tensor, to);
  const bool may_round = is_floating(tensor.dtype()) && is_floating(to) && element_size(to) >= 2;
  constexpr std::size_t kBlock = 1 << 18;
  for (std::size_t first = 0; first < tensor.size(); first += kBlock) {
    const std::vector<Exact> before = exact_values(flat_slice(tensor, first, kBlock));
    const std::vector<Exact> after = exact_values(flat_slice(converted, first, kBlock));
    for (std::size_t i = 0; i < before.size(); ++i) {
      const bool same = before[i] == after[i] || (std::isnan(before[i]) && std::isnan(after[i]));
      if (same || (may_round && std::isfinite(after[i]))) continue;
      refuse("{} cannot hold {}{}", to_string(to), element_texts(tensor, first + i, 1).front(),
             tensor.size() > 1 ? fmt::format(" (element {})", first + i) : "");
    }
  }
  return converted;
}

Tensor flat_slice(const Tensor& tensor, std::size_t first, std::size_t count) {
  Tensor slice(tensor.dtype(), {static_cast<std::int64_t>(std::min(count, tensor.size() - first))});
  const auto* start = static_cast<const std::byte*>(tensor.raw_data()) + first * element_size(tensor.dtype());
  std::copy_n(start, slice.byte_size(), static_cast<std::byte*>(slice.raw_data()));
  return slice;
}

std::vector<std::string> element_texts(const Tensor& tensor, std::size_t first, std::size_t count) {
  if (tensor.dtype() == DType::String) {
    std::vector<std::string> texts;
    for (std::size_t i = first; i < tensor.size() && i - first < count; ++i) {
      texts.push_back(quote(tensor.data<std::string>()[i]));
    }
    return texts;
  }
  const Tensor slice = flat_slice(tensor, first, count);
  switch (slice.dtype()) {
    case DType::Bool: return texts_as<bool>(slice);
    case DType::UInt64: return texts_as<std::uint64_t>(slice);
    case DType::Float64: return texts_as<double>(slice);
    case DType::Complex64: return complex_texts<float>(slice);
    case DType::Complex128: return complex_texts<double>(slice);
    default: return is_floating(slice.dtype()) ? texts_as<float>(slice) : texts_as<std::int64_t>(slice);
  }
}

}  // namespace ferrule::cli
