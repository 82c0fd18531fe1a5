// ONNX Runtime's C ABI, as far as ferrule needs to spell it. Programs use ONNX Runtime's own headers, and the tests
// compare these declarations with them. This header needs nothing else of ferrule.
#pragma once

#include <cstddef>
#include <cstdint>

namespace ferrule::ort {

using std::int32_t;
using std::int64_t;
using std::size_t;
using std::uint32_t;
using std::uint64_t;

// ORTCHAR_T
#ifdef _WIN32
using PathChar = wchar_t;
#else
using PathChar = char;
#endif

struct OrtArenaCfg;
struct OrtCANNProviderOptions;
// Its first fields, which every release has had.
struct OrtCUDAProviderOptions {
  int device_id;
  int cudnn_conv_algo_search;
  size_t gpu_mem_limit;
  int arena_extend_strategy;
  int do_copy_in_default_stream;
  int has_user_compute_stream;
  void* user_compute_stream;
};
struct OrtCUDAProviderOptionsV2;
struct OrtCompileApi;
struct OrtCustomHandleType;
struct OrtCustomOp;
struct OrtCustomOpDomain;
struct OrtDataType;
struct OrtDeviceEpIncompatibilityDetails;
struct OrtDnnlProviderOptions;
struct OrtEnv;
struct OrtEnvCreationOptions;
struct OrtEp;
struct OrtEpApi;
struct OrtEpAssignedNode;
struct OrtEpAssignedSubgraph;
struct OrtEpContextConfig;
struct OrtEpDevice;
struct OrtEpFactory;
struct OrtEpGraphSupportInfo;
struct OrtEpProfilerImpl;
struct OrtExternalInitializerInfo;
struct OrtExternalMemoryDescriptor;
struct OrtExternalMemoryHandle;
struct OrtExternalResourceImporter;
struct OrtExternalSemaphoreDescriptor;
struct OrtExternalSemaphoreHandle;
struct OrtExternalTensorDescriptor;
struct OrtGraph;
struct OrtGraphicsInteropConfig;
struct OrtHardwareDevice;
struct OrtInteropApi;
struct OrtIoBinding;
struct OrtKernelContext;
struct OrtKernelDef;
struct OrtKernelDefBuilder;
struct OrtKernelImpl;
struct OrtKernelInfo;
struct OrtKernelRegistry;
struct OrtKeyValuePairs;
struct OrtLogger;
struct OrtLoopKernelHelper;
struct OrtLoraAdapter;
struct OrtMIGraphXProviderOptions;
struct OrtMapTypeInfo;
struct OrtMemoryDevice;
struct OrtMemoryInfo;
struct OrtModel;
struct OrtModelCompilationOptions;
struct OrtModelEditorApi;
struct OrtModelMetadata;
struct OrtModelPackageApi;
struct OrtModelPackageComponentContext;
struct OrtModelPackageContext;
struct OrtModelPackageOptions;
struct OrtNode;
struct OrtNodeComputeContext;
struct OrtNodeFusionOptions;
struct OrtOp;
struct OrtOpAttr;
struct OrtOpSchema;
struct OrtOpSchemaTypeConstraint;
struct OrtOpenVINOProviderOptions;
struct OrtOptionalTypeInfo;
struct OrtPrepackedWeightsContainer;
struct OrtProfilingEvent;
struct OrtProfilingEventsContainer;
struct OrtROCMProviderOptions;
struct OrtResourceCount;
struct OrtRunOptions;
struct OrtScanKernelHelper;
struct OrtSequenceTypeInfo;
struct OrtSession;
struct OrtSessionOptions;
struct OrtShapeInferContext;
struct OrtSharedPrePackedWeightCache;
struct OrtStatus;
struct OrtSyncStream;
struct OrtSyncStreamImpl;
struct OrtTensorRTProviderOptions;
struct OrtTensorRTProviderOptionsV2;
struct OrtTensorTypeAndShapeInfo;
struct OrtThreadPoolCallbacksConfig;
struct OrtThreadingOptions;
struct OrtTrainingApi;
struct OrtTypeInfo;
struct OrtValue;
struct OrtValueInfo;

enum class OrtErrorCode : int {
  Ok = 0,
  Fail = 1,
  InvalidArgument = 2,
  NoSuchFile = 3,
  RuntimeException = 6,
  InvalidProtobuf = 7,
  NotImplemented = 9,
  InvalidGraph = 10,
  EpFail = 11,
  ModelLoadCanceled = 12,
  ModelRequiresCompilation = 13,
  NotFound = 14,
};
// ONNX's numbers up to 23. The later ones are in another order.
enum class ONNXTensorElementDataType : int { Undefined = 0, Float = 1, UInt2 = 24, Int2 = 25, Float8E8M0 = 26 };
enum class ONNXType : int { Unknown = 0, Tensor = 1, Sequence = 2, Map = 3, SparseTensor = 5, Optional = 6 };
enum class OrtSparseFormat : int { Undefined = 0, Coo = 1, Csr = 2, BlockSparse = 4 };
enum class OrtSparseIndicesFormat : int { Coo, CsrInner, CsrOuter, BlockSparse };
enum class OrtLoggingLevel : int { Verbose, Info, Warning, Error, Fatal };
enum class GraphOptimizationLevel : int { None = 0, Basic = 1, Extended = 2, Layout = 3, All = 99 };
enum class ExecutionMode : int { Sequential, Parallel };
enum class OrtAllocatorType : int { Invalid = -1, Device = 0, Arena = 1, ReadOnly = 2 };
enum class OrtMemType : int { CpuInput = -2, CpuOutput = -1, Default = 0 };
enum class OrtDeviceMemoryType : int { Default = 0, HostAccessible = 5 };
enum class OrtMemoryInfoDeviceType : int { Cpu, Gpu, Fpga, Npu };
enum class OrtCompiledModelCompatibility : int { NotApplicable, Optimal, PreferRecompilation, Unsupported };
enum class OrtExecutionProviderDevicePolicy : int {
  Default,
  PreferCpu,
  PreferNpu,
  PreferGpu,
  MaxPerformance,
  MaxEfficiency,
  MinOverallPower
};
enum class OrtHardwareDeviceType : int { Cpu, Gpu, Npu };
enum class OrtOpAttrType : int { Undefined, Int, Ints, Float, Floats, String, Strings, Graph, Tensor };
enum class OrtExternalMemoryHandleType : int;
enum class OrtExternalSemaphoreType : int;
enum class OrtLanguageProjection : int;
enum class OrtProfilingEventCategory : int;

// Callers implement it too. Theirs may end after Info; `version` tells.
struct OrtAllocator {
  uint32_t version;
  void* (*Alloc)(OrtAllocator*, size_t);
  void (*Free)(OrtAllocator*, void*);
  const OrtMemoryInfo* (*Info)(const OrtAllocator*);
  void* (*Reserve)(OrtAllocator*, size_t);
  OrtStatus* (*GetStats)(const OrtAllocator*, OrtKeyValuePairs**);
  void* (*AllocOnStream)(OrtAllocator*, size_t, OrtSyncStream*);
  OrtStatus* (*Shrink)(OrtAllocator*);
};

using OrtLoggingFunction = void (*)(void* context, OrtLoggingLevel, const char* category, const char* log_id,
                                    const char* location, const char* message);
using RunAsyncCallbackFn = void (*)(void* context, OrtValue** outputs, size_t count, OrtStatus*);
using OrtCustomCreateThreadFn = const OrtCustomHandleType* (*)(void*, void (*)(void*), void*);
using OrtCustomJoinThreadFn = void (*)(const OrtCustomHandleType*);
using OrtExperimentalFnPtr = void (*)();
using OrtReadNamedBufferFunc = OrtStatus* (*)(void*, const char*, OrtAllocator*, void**, size_t*);
using OrtWriteBufferFunc = OrtStatus* (*)(void*, const void*, size_t);
using OrtWriteNamedBufferFunc = OrtStatus* (*)(void*, const char*, const void*, size_t);
using OrtGetInitializerLocationFunc = OrtStatus* (*)(void*, const char*, const OrtValue*,
                                                     const OrtExternalInitializerInfo*, OrtExternalInitializerInfo**);
using OrtKernelCreateFunc = OrtStatus* (*)(void*, const OrtKernelInfo*, OrtKernelImpl**);
using EpSelectionDelegate = OrtStatus* (*)(const OrtEpDevice**, size_t, const OrtKeyValuePairs*,
                                           const OrtKeyValuePairs*, const OrtEpDevice**, size_t, size_t*, void*);

// NOLINTBEGIN(bugprone-macro-parentheses)
#define TABLE(table) struct table {
#define SLOT(how, result, name, parameters) result(*name) parameters;
#define END_TABLE(table) \
  }                      \
  ;
// NOLINTEND(bugprone-macro-parentheses)
struct OrtApi {
#include "slots.inc"
};
#include "other_tables.inc"
#undef TABLE
#undef SLOT
#undef END_TABLE

// What the library's entry point, `const OrtApiBase* OrtGetApiBase()`, gives.
struct OrtApiBase {
  const OrtApi* (*GetApi)(uint32_t version);
  const char* (*GetVersionString)();
};

// The newest release of ONNX Runtime that ferrule stands in for is 1.<kApiVersion>.
constexpr uint32_t kApiVersion = 32;

}  // namespace ferrule::ort
