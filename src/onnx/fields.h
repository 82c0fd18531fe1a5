// The field numbers of ONNX's protobuf messages, from onnx.proto and onnx-data.proto.
#pragma once

#include <cstdint>

namespace ferrule::onnx {

constexpr std::int64_t kNewestIrVersion = 14;

namespace model_field {
enum : std::uint32_t {
  kIrVersion = 1,
  kProducerName = 2,
  kProducerVersion = 3,
  kDomain = 4,
  kModelVersion = 5,
  kDocString = 6,
  kGraph = 7,
  kOpsetImport = 8,
  kMetadata = 14,
  kTraining = 20,
  kFunction = 25,
};
}

// OperatorSetIdProto and StringStringEntryProto.
namespace pair_field {
enum : std::uint32_t { kKey = 1, kValue = 2 };
}

namespace graph_field {
enum : std::uint32_t {
  kNode = 1,
  kName = 2,
  kInitializer = 5,
  kDocString = 10,
  kInput = 11,
  kOutput = 12,
  kValueInfo = 13,
  kQuantizationNote = 14,
  kSparseInitializer = 15,
};
}

namespace training_field {
enum : std::uint32_t { kInitialization = 1, kAlgorithm = 2 };
}

namespace function_field {
enum : std::uint32_t {
  kName = 1,
  kInput = 4,
  kOutput = 5,
  kNode = 7,
  kOpsetImport = 9,
  kDomain = 10,
  kDefault = 11,
  kOverload = 13,
};
}

namespace node_field {
enum : std::uint32_t { kInput = 1, kOutput = 2, kName = 3, kOpType = 4, kAttribute = 5, kDomain = 7, kOverload = 8 };
}

namespace attribute_field {
enum : std::uint32_t {
  kName = 1,
  kFloat = 2,
  kInt = 3,
  kString = 4,
  kTensor = 5,
  kGraph = 6,
  kFloats = 7,
  kInts = 8,
  kStrings = 9,
  kTensors = 10,
  kGraphs = 11,
  kTypeProto = 14,
  kTypeProtos = 15,
  kType = 20,
  kReference = 21,
  kSparseTensor = 22,
  kSparseTensors = 23,
};
// The field that holds the value, for each AttributeType.
constexpr std::uint32_t kOfType[] = {0,       kFloat,        kInt,           kString,    kTensor,
                                     kGraph,  kFloats,       kInts,          kStrings,   kTensors,
                                     kGraphs, kSparseTensor, kSparseTensors, kTypeProto, kTypeProtos};
}  // namespace attribute_field

namespace value_info_field {
enum : std::uint32_t { kName = 1, kType = 2 };
}

namespace type_field {
enum : std::uint32_t { kTensor = 1, kSequence = 4, kMap = 5, kSparseTensor = 8, kOptional = 9, kTypeDenotation = 6 };
// Inside those.
enum : std::uint32_t { kElement = 1, kShape = 2, kMapKey = 1, kMapValue = 2 };
// Inside a shape, and inside its dimensions.
enum : std::uint32_t { kDimension = 1, kSize = 1, kSizeName = 2, kDenotation = 3 };
}  // namespace type_field

namespace tensor_field {
enum : std::uint32_t {
  kDims = 1,
  kDataType = 2,
  kSegment = 3,
  kFloats = 4,
  kInt32s = 5,
  kStrings = 6,
  kInt64s = 7,
  kName = 8,
  kRaw = 9,
  kDoubles = 10,
  kUInt64s = 11,
  kExternalData = 13,
  kDataLocation = 14,
};
}

namespace sparse_field {
enum : std::uint32_t { kValues = 1, kIndices = 2, kDims = 3 };
}

// SequenceProto and OptionalProto. The kind of element is its field's number less two.
namespace container_field {
enum : std::uint32_t { kName = 1, kKind = 2, kTensor = 3, kSparseTensor = 4, kSequence = 5, kMap = 6, kOptional = 7 };
}

namespace map_field {
enum : std::uint32_t { kName = 1, kKeyType = 2, kKeys = 3, kStringKeys = 4, kValues = 5 };
}

}  // namespace ferrule::onnx
