// Compares ferrule's declarations of the C ABI with ONNX Runtime's header. It passes by compiling.
#include <onnxruntime_c_api.h>

#include <cstddef>
#include <string_view>

#include "ort/api.h"

// Attributes such as warn_unused_result are no part of the ABI.
#pragma GCC diagnostic ignored "-Wignored-attributes"

namespace {

namespace ours = ferrule::ort;

template <class T>
constexpr std::string_view spelling() {
  const std::string_view function = __PRETTY_FUNCTION__;
  const size_t start = function.find("T = ");
  return function.substr(start, function.find_first_of(";]", start) - start);
}

constexpr void skip(std::string_view& text, std::string_view word) {
  if (text.starts_with(word)) text.remove_prefix(word.size());
}

// The types have the same names on both sides, so they are equal if the compiler spells them alike, with aliases
// resolved, but for the namespace and for noexcept.
constexpr bool spelled_alike(std::string_view our, std::string_view their) {
  for (;; our.remove_prefix(1), their.remove_prefix(1)) {
    skip(our, "ferrule::ort::");
    skip(their, " noexcept");
    if (our.empty() || their.empty() || our[0] != their[0]) return our.empty() && their.empty();
  }
}

template <class Our, class Their>
constexpr bool kSameType = spelled_alike(spelling<Our>(), spelling<Their>());

static_assert(kSameType<void (*)(const ours::OrtEnv*, size_t), void (*)(const OrtEnv*, size_t) noexcept>);
static_assert(!kSameType<void (*)(const ours::OrtEnv*), void (*)(OrtEnv*)>);
static_assert(!kSameType<void (*)(ours::OrtEnv*), void (*)(OrtValue*)>);
static_assert(!kSameType<void (*)(int), void (*)(int, int)>);

// A member that lies past the end of the header's struct is newer than the header.
#define CHECK_MEMBER(type, name)                                               \
  static_assert(                                                               \
      []<class Their>(Their*) {                                                \
        if constexpr (offsetof(ours::type, name) >= sizeof(Their)) {           \
          return true;                                                         \
        } else {                                                               \
          return offsetof(ours::type, name) == offsetof(Their, name) &&        \
                 kSameType<decltype(ours::type::name), decltype(Their::name)>; \
        }                                                                      \
      }(static_cast<::type*>(nullptr)),                                        \
      #name);

#define SLOT(how, result, name, parameters) CHECK_MEMBER(OrtApi, name)
#include "ort/slots.inc"
static_assert(sizeof(ours::OrtApi) >= sizeof(OrtApi) && sizeof(OrtApi) >= 415 * sizeof(void*));

CHECK_MEMBER(OrtApiBase, GetApi)
CHECK_MEMBER(OrtApiBase, GetVersionString)
CHECK_MEMBER(OrtAllocator, version)
CHECK_MEMBER(OrtAllocator, Alloc)
CHECK_MEMBER(OrtAllocator, Free)
CHECK_MEMBER(OrtAllocator, Info)
CHECK_MEMBER(OrtAllocator, Reserve)
CHECK_MEMBER(OrtAllocator, GetStats)
CHECK_MEMBER(OrtAllocator, AllocOnStream)
CHECK_MEMBER(OrtAllocator, Shrink)
static_assert(sizeof(ours::OrtAllocator) >= sizeof(OrtAllocator));

#define CHECK_VALUE(our, their) \
  static_assert(static_cast<int>(ours::our) == (their) && sizeof(ours::our) == sizeof(their))

CHECK_VALUE(OrtErrorCode::Ok, ORT_OK);
CHECK_VALUE(OrtErrorCode::Fail, ORT_FAIL);
CHECK_VALUE(OrtErrorCode::InvalidArgument, ORT_INVALID_ARGUMENT);
CHECK_VALUE(OrtErrorCode::NoSuchFile, ORT_NO_SUCHFILE);
CHECK_VALUE(OrtErrorCode::RuntimeException, ORT_RUNTIME_EXCEPTION);
CHECK_VALUE(OrtErrorCode::InvalidProtobuf, ORT_INVALID_PROTOBUF);
CHECK_VALUE(OrtErrorCode::NotImplemented, ORT_NOT_IMPLEMENTED);
CHECK_VALUE(OrtErrorCode::InvalidGraph, ORT_INVALID_GRAPH);
CHECK_VALUE(OrtErrorCode::ModelLoadCanceled, ORT_MODEL_LOAD_CANCELED);
CHECK_VALUE(ONNXType::Unknown, ONNX_TYPE_UNKNOWN);
CHECK_VALUE(ONNXType::Tensor, ONNX_TYPE_TENSOR);
CHECK_VALUE(ONNXType::Sequence, ONNX_TYPE_SEQUENCE);
CHECK_VALUE(ONNXType::Map, ONNX_TYPE_MAP);
CHECK_VALUE(ONNXType::SparseTensor, ONNX_TYPE_SPARSETENSOR);
CHECK_VALUE(ONNXType::Optional, ONNX_TYPE_OPTIONAL);
CHECK_VALUE(OrtSparseFormat::Coo, ORT_SPARSE_COO);
CHECK_VALUE(OrtSparseFormat::Csr, ORT_SPARSE_CSRC);
CHECK_VALUE(OrtSparseFormat::BlockSparse, ORT_SPARSE_BLOCK_SPARSE);
CHECK_VALUE(OrtSparseIndicesFormat::CsrInner, ORT_SPARSE_CSR_INNER_INDICES);
CHECK_VALUE(OrtSparseIndicesFormat::BlockSparse, ORT_SPARSE_BLOCK_SPARSE_INDICES);
CHECK_VALUE(OrtLoggingLevel::Warning, ORT_LOGGING_LEVEL_WARNING);
CHECK_VALUE(OrtLoggingLevel::Fatal, ORT_LOGGING_LEVEL_FATAL);
CHECK_VALUE(GraphOptimizationLevel::None, ORT_DISABLE_ALL);
CHECK_VALUE(GraphOptimizationLevel::Layout, ORT_ENABLE_LAYOUT);
CHECK_VALUE(GraphOptimizationLevel::All, ORT_ENABLE_ALL);
CHECK_VALUE(ExecutionMode::Parallel, ORT_PARALLEL);
CHECK_VALUE(OrtAllocatorType::Device, OrtDeviceAllocator);
CHECK_VALUE(OrtAllocatorType::Arena, OrtArenaAllocator);
CHECK_VALUE(OrtMemType::CpuOutput, OrtMemTypeCPUOutput);
CHECK_VALUE(OrtMemType::Default, OrtMemTypeDefault);
CHECK_VALUE(OrtDeviceMemoryType::HostAccessible, OrtDeviceMemoryType_HOST_ACCESSIBLE);
CHECK_VALUE(OrtMemoryInfoDeviceType::Gpu, OrtMemoryInfoDeviceType_GPU);
CHECK_VALUE(ONNXTensorElementDataType::UInt2, ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT2);
CHECK_VALUE(ONNXTensorElementDataType::Int2, ONNX_TENSOR_ELEMENT_DATA_TYPE_INT2);

}  // namespace
