#include "onnx/ort_format.h"

#include <map>

#include "base/flat_buffer.h"
#include "base/limits.h"
#include "onnx/fields.h"
#include "onnx/tensor_writer.h"

namespace ferrule::onnx {
namespace {

// The positions of the fields of each table, from ort.fbs.
namespace flat {
namespace session {
enum { kVersion, kModel };
}
namespace model {
enum { kIrVersion, kOpsets, kProducer, kProducerVersion, kDomain, kVersion, kDoc, kGraph, kGraphDoc, kMetadata };
}
namespace graph {
enum { kInitializers, kValues, kNodes, kInputs = 5, kOutputs, kSparseInitializers };
}
namespace node {
enum { kName, kDomain = 2, kOpType = 5, kIsFused, kInputs = 8, kOutputs, kAttributes };
}
namespace attribute {
enum { kName, kType = 2, kFloat, kInt, kString, kTensor, kGraph, kFloats, kInts, kStrings, kTensors };
}
namespace tensor {
enum { kName, kDims = 2, kType, kRaw, kStrings, kExternalOffset };
}
namespace sparse {
enum { kValues, kIndices, kDims };
}
namespace value {
enum { kName, kType = 2 };
}
namespace type {
enum { kDenotation, kKind, kValue };
enum { kTensorKind = 1, kSequenceKind, kMapKind };
}  // namespace type
namespace dimension {
enum { kValue, kDenotation };
enum { kKind, kSize, kName };
enum { kSizeKind = 1, kNameKind };
}  // namespace dimension
// Opsets, metadata, and the tables of tensor, map and shape types.
enum { kFirst, kSecond };
}  // namespace flat

class Converter {
 public:
  // Tables can share what they point to, so a small file could stand for any amount. Real ones share only names.
  explicit Converter(uint64_t file_size)
      : bytes_left_(std::min<uint64_t>(32 * file_size + (1U << 20U), kMessageBytes)) {}

  std::string model(const FlatTable& from) {
    using namespace flat::model;
    std::string bytes;
    MessageWriter to(bytes);
    to.add_int64(model_field::kIrVersion, from.number<int64_t>(kIrVersion));
    add_text(to, model_field::kProducerName, from.bytes(kProducer));
    add_text(to, model_field::kProducerVersion, from.bytes(kProducerVersion));
    add_text(to, model_field::kDomain, from.bytes(kDomain));
    add_text(to, model_field::kDocString, from.bytes(kDoc));
    to.add_int64(model_field::kModelVersion, from.number<int64_t>(kVersion));
    from.for_each_table(kOpsets, [&](const FlatTable& opset) {
      MessageWriter entry(to, model_field::kOpsetImport);
      add(entry, pair_field::kKey, opset.bytes(flat::kFirst));
      entry.add_int64(pair_field::kValue, opset.number<int64_t>(flat::kSecond));
    });
    from.for_each_table(kMetadata, [&](const FlatTable& property) {
      MessageWriter entry(to, model_field::kMetadata);
      add(entry, pair_field::kKey, property.bytes(flat::kFirst));
      add(entry, pair_field::kValue, property.bytes(flat::kSecond));
    });
    if (const auto main = from.table(kGraph)) {
      MessageWriter nested(to, model_field::kGraph);
      graph(nested, *main, 0);
      add_text(nested, graph_field::kDocString, from.bytes(kGraphDoc));
    }
    return bytes;
  }

 private:
  void charge(size_t bytes) {
    constexpr size_t kBytesOfAField = 8;
    if (bytes + kBytesOfAField > bytes_left_) fail(ErrorCode::InvalidFormat, "it refers to its own parts too often");
    bytes_left_ -= bytes + kBytesOfAField;
  }

  void add(MessageWriter& to, std::uint32_t field, std::string_view bytes) {
    charge(bytes.size());
    to.add_bytes(field, bytes.data(), bytes.size());
  }

  void add_text(MessageWriter& to, std::uint32_t field, std::string_view text) {
    if (!text.empty()) add(to, field, text);
  }

  void add_integers(MessageWriter& to, std::uint32_t field, const FlatTable& from, int position) {
    charge(from.bytes<int64_t>(position).size());
    for (const int64_t number : from.numbers<int64_t>(position)) to.add_int64(field, number);
  }

  void graph(MessageWriter& to, const FlatTable& from, int depth) {
    using namespace flat::graph;
    if (depth > limits::kGraphDepth) {
      fail(ErrorCode::LimitExceeded, "graphs are nested deeper than the limit of {}", limits::kGraphDepth);
    }
    add(to, graph_field::kName, "main");
    from.for_each_table(kNodes, [&](const FlatTable& item) {
      MessageWriter nested(to, graph_field::kNode);
      node(nested, item, depth);
    });
    from.for_each_table(kInitializers, [&](const FlatTable& item) { tensor(to, graph_field::kInitializer, item); });
    from.for_each_table(kSparseInitializers, [&](const FlatTable& item) {
      MessageWriter nested(to, graph_field::kSparseInitializer);
      if (const auto values = item.table(flat::sparse::kValues)) tensor(nested, sparse_field::kValues, *values);
      if (const auto indices = item.table(flat::sparse::kIndices)) tensor(nested, sparse_field::kIndices, *indices);
      add_integers(nested, sparse_field::kDims, item, flat::sparse::kDims);
    });
    std::map<std::string_view, std::string> types;
    from.for_each_table(kValues, [&](const FlatTable& value) {
      charge(value.bytes(flat::value::kName).size());
      types[value.bytes(flat::value::kName)] = type(value.table(flat::value::kType), 0);
    });
    const auto add_value = [&](std::uint32_t field, std::string_view name) {
      MessageWriter nested(to, field);
      add(nested, value_info_field::kName, name);
      add(nested, value_info_field::kType, types[name]);
    };
    from.for_each_text(kInputs, [&](std::string_view name) { add_value(graph_field::kInput, name); });
    from.for_each_text(kOutputs, [&](std::string_view name) { add_value(graph_field::kOutput, name); });
    for (const auto& entry : types) add_value(graph_field::kValueInfo, entry.first);
  }

  void node(MessageWriter& to, const FlatTable& from, int depth) {
    using namespace flat::node;
    if (from.number<std::int32_t>(kIsFused) != 0) {
      unsupported("the node {} was compiled for another provider", quote(from.bytes(kName)));
    }
    add_text(to, node_field::kName, from.bytes(kName));
    add_text(to, node_field::kDomain, from.bytes(kDomain));
    add(to, node_field::kOpType, from.bytes(kOpType));
    from.for_each_text(kInputs, [&](std::string_view name) { add(to, node_field::kInput, name); });
    from.for_each_text(kOutputs, [&](std::string_view name) { add(to, node_field::kOutput, name); });
    from.for_each_table(kAttributes, [&](const FlatTable& item) {
      MessageWriter nested(to, node_field::kAttribute);
      attribute(nested, item, depth);
    });
  }

  // Both formats number the types of attributes alike, and the type tells the reader which field counts.
  void attribute(MessageWriter& to, const FlatTable& from, int depth) {
    using namespace flat::attribute;
    add(to, attribute_field::kName, from.bytes(kName));
    to.add_enum(attribute_field::kType, from.number<std::int32_t>(kType));
    to.add_float(attribute_field::kFloat, from.number<float>(kFloat));
    to.add_int64(attribute_field::kInt, from.number<int64_t>(kInt));
    add_text(to, attribute_field::kString, from.bytes(kString));
    add_text(to, attribute_field::kFloats, from.bytes<float>(kFloats));
    add_integers(to, attribute_field::kInts, from, kInts);
    from.for_each_text(kStrings, [&](std::string_view text) { add(to, attribute_field::kStrings, text); });
    from.for_each_table(kTensors, [&](const FlatTable& item) { tensor(to, attribute_field::kTensors, item); });
    if (const auto value = from.table(kTensor)) tensor(to, attribute_field::kTensor, *value);
    if (const auto value = from.table(kGraph)) {
      MessageWriter nested(to, attribute_field::kGraph);
      graph(nested, *value, depth + 1);
    }
  }

  void tensor(MessageWriter& parent, std::uint32_t field, const FlatTable& from) {
    using namespace flat::tensor;
    if (from.number<int64_t>(kExternalOffset, -1) >= 0) unsupported("it is a training checkpoint, with external data");
    MessageWriter to(parent, field);
    add_text(to, tensor_field::kName, from.bytes(kName));
    add_integers(to, tensor_field::kDims, from, kDims);
    to.add_int32(tensor_field::kDataType, from.number<std::int32_t>(kType));
    add_text(to, tensor_field::kRaw, from.bytes(kRaw));
    from.for_each_text(kStrings, [&](std::string_view text) { add(to, tensor_field::kStrings, text); });
  }

  std::string type(const std::optional<FlatTable>& from, int depth) {
    using namespace flat::type;
    if (depth > limits::kTypeDepth) {
      fail(ErrorCode::LimitExceeded, "types are nested deeper than the limit of {}", limits::kTypeDepth);
    }
    std::string bytes;
    const std::optional<FlatTable> value = from ? from->table(kValue) : std::nullopt;
    if (!value) return bytes;
    std::string fields;
    MessageWriter inner(fields);
    MessageWriter to(bytes);
    const auto kind = from->number<std::uint8_t>(kKind);
    if (kind == kTensorKind) {
      inner.add_int32(type_field::kElement, value->number<std::int32_t>(flat::kFirst));
      if (const auto sizes = value->table(flat::kSecond)) add(inner, type_field::kShape, shape(*sizes));
      add(to, type_field::kTensor, fields);
    } else if (kind == kSequenceKind) {
      add(inner, type_field::kElement, type(value->table(flat::kFirst), depth + 1));
      add(to, type_field::kSequence, fields);
    } else if (kind == kMapKind) {
      inner.add_int32(type_field::kMapKey, value->number<std::int32_t>(flat::kFirst));
      add(inner, type_field::kMapValue, type(value->table(flat::kSecond), depth + 1));
      add(to, type_field::kMap, fields);
    }
    add_text(to, type_field::kTypeDenotation, from->bytes(kDenotation));
    return bytes;
  }

  std::string shape(const FlatTable& from) {
    using namespace flat::dimension;
    std::string bytes;
    MessageWriter to(bytes);
    from.for_each_table(flat::kFirst, [&](const FlatTable& dimension) {
      std::string fields;
      MessageWriter inner(fields);
      const std::optional<FlatTable> value = dimension.table(kValue);
      const int kind = value ? value->number<std::uint8_t>(kKind) : 0;
      if (kind == kSizeKind) inner.add_int64(type_field::kSize, value->number<int64_t>(kSize));
      if (kind == kNameKind) add(inner, type_field::kSizeName, value->bytes(kName));
      add_text(inner, type_field::kDenotation, dimension.bytes(kDenotation));
      add(to, type_field::kDimension, fields);
    });
    return bytes;
  }

  uint64_t bytes_left_;
};

}  // namespace

bool is_ort_format(Source& source) {
  // The offset of the root comes first, and is small. No ONNX file has those zeros there.
  const std::string_view start = source.peek({0, source.size()}, 8);
  return start.size() >= 8 && start.substr(4, 4) == "ORTM" && start[2] == 0 && start[3] == 0;
}

std::string ort_format_to_onnx(Source& source) {
  return with_context([] { return "ONNX Runtime's .ort format"; },
                      [&] {
                        check_message_size(source.size());
                        // A copy, which is aligned and cannot change between a check and a use.
                        const Tensor file = allocate_tensor(DType::UInt8, {static_cast<int64_t>(source.size())});
                        source.read({0, source.size()}, TensorView(file).memory);
                        FlatTable::Buffer buffer(TensorView(file).span<std::uint8_t>());
                        const std::optional<FlatTable> model = buffer.root().table(flat::session::kModel);
                        if (!model) fail(ErrorCode::InvalidFormat, "the file holds no model");
                        return Converter(source.size()).model(*model);
                      });
}

}  // namespace ferrule::onnx
