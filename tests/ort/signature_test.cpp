// Compares ferrule's declarations of the C ABI with ONNX Runtime's header. It passes by compiling.
#include <onnxruntime_c_api.h>

#include <cstddef>
#include <string_view>
#include <type_traits>

#include "ort/structs.h"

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
    skip(their, "ferrule::ort::");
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
#define CHECK_MEMBER_OF(Our, Header, name)                              \
  static_assert(                                                        \
      []<class Their>(Their*) {                                         \
        if constexpr (offsetof(Our, name) >= sizeof(Their)) {           \
          return true;                                                  \
        } else {                                                        \
          return offsetof(Our, name) == offsetof(Their, name) &&        \
                 kSameType<decltype(Our::name), decltype(Their::name)>; \
        }                                                               \
      }(static_cast<Header*>(nullptr)),                                 \
      #name);
#define CHECK_MEMBER(type, name) CHECK_MEMBER_OF(ours::type, ::type, name)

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

// The header has no package API yet.
#undef SLOT
#define TABLE(type)          \
  namespace of_##type {      \
    using Ours = ours::type; \
    using Theirs = std::conditional_t<std::is_same_v<Ours, ours::OrtModelPackageApi>, Ours, type>;
#define SLOT(how, result, name, parameters) CHECK_MEMBER_OF(Ours, Theirs, name)
#define END_TABLE(type) }
struct OrtModelPackageApi;
#include "ort/other_tables.inc"

CHECK_MEMBER(OrtCustomOp, version)
CHECK_MEMBER(OrtCustomOp, CreateKernel)
CHECK_MEMBER(OrtCustomOp, GetName)
CHECK_MEMBER(OrtCustomOp, GetExecutionProviderType)
CHECK_MEMBER(OrtCustomOp, GetInputType)
CHECK_MEMBER(OrtCustomOp, GetInputTypeCount)
CHECK_MEMBER(OrtCustomOp, GetOutputType)
CHECK_MEMBER(OrtCustomOp, GetOutputTypeCount)
CHECK_MEMBER(OrtCustomOp, KernelCompute)
CHECK_MEMBER(OrtCustomOp, KernelDestroy)
CHECK_MEMBER(OrtCustomOp, GetInputCharacteristic)
CHECK_MEMBER(OrtCustomOp, GetOutputCharacteristic)
CHECK_MEMBER(OrtCustomOp, GetInputMemoryType)
CHECK_MEMBER(OrtCustomOp, GetVariadicInputMinArity)
CHECK_MEMBER(OrtCustomOp, GetVariadicInputHomogeneity)
CHECK_MEMBER(OrtCustomOp, GetVariadicOutputMinArity)
CHECK_MEMBER(OrtCustomOp, GetVariadicOutputHomogeneity)
CHECK_MEMBER(OrtCustomOp, CreateKernelV2)
CHECK_MEMBER(OrtCustomOp, KernelComputeV2)
CHECK_MEMBER(OrtCustomOp, InferOutputShapeFn)
CHECK_MEMBER(OrtCustomOp, GetStartVersion)
CHECK_MEMBER(OrtCustomOp, GetEndVersion)
CHECK_MEMBER(OrtCustomOp, GetMayInplace)
CHECK_MEMBER(OrtCustomOp, ReleaseMayInplace)
CHECK_MEMBER(OrtCustomOp, GetAliasMap)
CHECK_MEMBER(OrtCustomOp, ReleaseAliasMap)
CHECK_MEMBER(OrtDataTransferImpl, ort_version_supported)
CHECK_MEMBER(OrtDataTransferImpl, Release)
CHECK_MEMBER(OrtDataTransferImpl, CanCopy)
CHECK_MEMBER(OrtDataTransferImpl, CopyTensors)
CHECK_MEMBER(OrtSyncNotificationImpl, ort_version_supported)
CHECK_MEMBER(OrtSyncNotificationImpl, Release)
CHECK_MEMBER(OrtSyncNotificationImpl, Activate)
CHECK_MEMBER(OrtSyncNotificationImpl, WaitOnDevice)
CHECK_MEMBER(OrtSyncNotificationImpl, WaitOnHost)
CHECK_MEMBER(OrtSyncStreamImpl, ort_version_supported)
CHECK_MEMBER(OrtSyncStreamImpl, Release)
CHECK_MEMBER(OrtSyncStreamImpl, GetHandle)
CHECK_MEMBER(OrtSyncStreamImpl, CreateNotification)
CHECK_MEMBER(OrtSyncStreamImpl, Flush)
CHECK_MEMBER(OrtSyncStreamImpl, OnSessionRunEnd)
CHECK_MEMBER(OrtExternalResourceImporterImpl, ort_version_supported)
CHECK_MEMBER(OrtExternalResourceImporterImpl, CanImportMemory)
CHECK_MEMBER(OrtExternalResourceImporterImpl, ImportMemory)
CHECK_MEMBER(OrtExternalResourceImporterImpl, ReleaseMemory)
CHECK_MEMBER(OrtExternalResourceImporterImpl, CreateTensorFromMemory)
CHECK_MEMBER(OrtExternalResourceImporterImpl, CanImportSemaphore)
CHECK_MEMBER(OrtExternalResourceImporterImpl, ImportSemaphore)
CHECK_MEMBER(OrtExternalResourceImporterImpl, ReleaseSemaphore)
CHECK_MEMBER(OrtExternalResourceImporterImpl, WaitSemaphore)
CHECK_MEMBER(OrtExternalResourceImporterImpl, SignalSemaphore)
CHECK_MEMBER(OrtExternalResourceImporterImpl, Release)
CHECK_MEMBER(OrtNodeFusionOptions, ort_version_supported)
CHECK_MEMBER(OrtNodeFusionOptions, drop_constant_initializers)
CHECK_MEMBER(OrtNodeComputeInfo, ort_version_supported)
CHECK_MEMBER(OrtNodeComputeInfo, CreateState)
CHECK_MEMBER(OrtNodeComputeInfo, Compute)
CHECK_MEMBER(OrtNodeComputeInfo, ReleaseState)
CHECK_MEMBER(OrtKernelImpl, ort_version_supported)
CHECK_MEMBER(OrtKernelImpl, flags)
CHECK_MEMBER(OrtKernelImpl, Compute)
CHECK_MEMBER(OrtKernelImpl, Release)
CHECK_MEMBER(OrtKernelImpl, PrePackWeight)
CHECK_MEMBER(OrtKernelImpl, SetSharedPrePackedWeight)
CHECK_MEMBER(OrtEp, ort_version_supported)
CHECK_MEMBER(OrtEp, GetName)
CHECK_MEMBER(OrtEp, GetCapability)
CHECK_MEMBER(OrtEp, Compile)
CHECK_MEMBER(OrtEp, ReleaseNodeComputeInfos)
CHECK_MEMBER(OrtEp, GetPreferredDataLayout)
CHECK_MEMBER(OrtEp, ShouldConvertDataLayoutForOp)
CHECK_MEMBER(OrtEp, SetDynamicOptions)
CHECK_MEMBER(OrtEp, OnRunStart)
CHECK_MEMBER(OrtEp, OnRunEnd)
CHECK_MEMBER(OrtEp, CreateAllocator)
CHECK_MEMBER(OrtEp, CreateSyncStreamForDevice)
CHECK_MEMBER(OrtEp, GetCompiledModelCompatibilityInfo)
CHECK_MEMBER(OrtEp, GetKernelRegistry)
CHECK_MEMBER(OrtEp, IsConcurrentRunSupported)
CHECK_MEMBER(OrtEp, Sync)
CHECK_MEMBER(OrtEp, CreateProfiler)
CHECK_MEMBER(OrtEp, IsGraphCaptureEnabled)
CHECK_MEMBER(OrtEp, IsGraphCaptured)
CHECK_MEMBER(OrtEp, ReplayGraph)
CHECK_MEMBER(OrtEp, GetGraphCaptureNodeAssignmentPolicy)
CHECK_MEMBER(OrtEp, GetAvailableResource)
CHECK_MEMBER(OrtEp, OnSessionInitializationEnd)
CHECK_MEMBER(OrtEp, GetDefaultMemoryDevice)
CHECK_MEMBER(OrtEp, ReleaseCapturedGraph)
CHECK_MEMBER(OrtEp, GetWeightlessSupport)
CHECK_MEMBER(OrtEp, GetEpContextDataCallbackSupport)
CHECK_MEMBER(OrtEpFactory, ort_version_supported)
CHECK_MEMBER(OrtEpFactory, GetName)
CHECK_MEMBER(OrtEpFactory, GetVendor)
CHECK_MEMBER(OrtEpFactory, GetSupportedDevices)
CHECK_MEMBER(OrtEpFactory, CreateEp)
CHECK_MEMBER(OrtEpFactory, ReleaseEp)
CHECK_MEMBER(OrtEpFactory, GetVendorId)
CHECK_MEMBER(OrtEpFactory, GetVersion)
CHECK_MEMBER(OrtEpFactory, ValidateCompiledModelCompatibilityInfo)
CHECK_MEMBER(OrtEpFactory, CreateAllocator)
CHECK_MEMBER(OrtEpFactory, ReleaseAllocator)
CHECK_MEMBER(OrtEpFactory, CreateDataTransfer)
CHECK_MEMBER(OrtEpFactory, IsStreamAware)
CHECK_MEMBER(OrtEpFactory, CreateSyncStreamForDevice)
CHECK_MEMBER(OrtEpFactory, GetHardwareDeviceIncompatibilityDetails)
CHECK_MEMBER(OrtEpFactory, CreateExternalResourceImporterForDevice)
CHECK_MEMBER(OrtEpFactory, GetNumCustomOpDomains)
CHECK_MEMBER(OrtEpFactory, GetCustomOpDomains)
CHECK_MEMBER(OrtEpFactory, InitGraphicsInterop)
CHECK_MEMBER(OrtEpFactory, DeinitGraphicsInterop)
CHECK_MEMBER(OrtEpFactory, SelectBestModelCandidate)
CHECK_MEMBER(OrtEnvCreationOptions, version)
CHECK_MEMBER(OrtEnvCreationOptions, logging_severity_level)
CHECK_MEMBER(OrtEnvCreationOptions, log_id)
CHECK_MEMBER(OrtEnvCreationOptions, custom_logging_function)
CHECK_MEMBER(OrtEnvCreationOptions, custom_logging_param)
CHECK_MEMBER(OrtEnvCreationOptions, threading_options)
CHECK_MEMBER(OrtEnvCreationOptions, config_entries)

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
