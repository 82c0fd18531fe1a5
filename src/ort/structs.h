// The structs of ONNX Runtime's C ABI that programs, custom operators and providers fill in. Each starts with the
// version that its author had, and may end after the members of that version.
#pragma once

#include "api.h"

namespace ferrule::ort {

enum class OrtCustomOpInputOutputCharacteristic : int { Required, Optional, Variadic };
enum class OrtEpDataLayout : int { Nchw, Nhwc };
enum class OrtGraphCaptureNodeAssignmentPolicy : int;
enum class OrtWeightlessSupport : int { None, ExternalOnly, All };

struct OrtCustomOp {
  uint32_t version;
  void* (*CreateKernel)(const OrtCustomOp*, const OrtApi*, const OrtKernelInfo*);
  const char* (*GetName)(const OrtCustomOp*);
  const char* (*GetExecutionProviderType)(const OrtCustomOp*);
  ONNXTensorElementDataType (*GetInputType)(const OrtCustomOp*, size_t);
  size_t (*GetInputTypeCount)(const OrtCustomOp*);
  ONNXTensorElementDataType (*GetOutputType)(const OrtCustomOp*, size_t);
  size_t (*GetOutputTypeCount)(const OrtCustomOp*);
  void (*KernelCompute)(void*, OrtKernelContext*);
  void (*KernelDestroy)(void*);
  OrtCustomOpInputOutputCharacteristic (*GetInputCharacteristic)(const OrtCustomOp*, size_t);
  OrtCustomOpInputOutputCharacteristic (*GetOutputCharacteristic)(const OrtCustomOp*, size_t);
  OrtMemType (*GetInputMemoryType)(const OrtCustomOp*, size_t);
  int (*GetVariadicInputMinArity)(const OrtCustomOp*);
  int (*GetVariadicInputHomogeneity)(const OrtCustomOp*);
  int (*GetVariadicOutputMinArity)(const OrtCustomOp*);
  int (*GetVariadicOutputHomogeneity)(const OrtCustomOp*);
  OrtStatus* (*CreateKernelV2)(const OrtCustomOp*, const OrtApi*, const OrtKernelInfo*, void**);
  OrtStatus* (*KernelComputeV2)(void*, OrtKernelContext*);
  OrtStatus* (*InferOutputShapeFn)(const OrtCustomOp*, OrtShapeInferContext*);
  int (*GetStartVersion)(const OrtCustomOp*);
  int (*GetEndVersion)(const OrtCustomOp*);
  size_t (*GetMayInplace)(int**, int**);
  void (*ReleaseMayInplace)(int*, int*);
  size_t (*GetAliasMap)(int**, int**);
  void (*ReleaseAliasMap)(int*, int*);
};

struct OrtDataTransferImpl {
  uint32_t ort_version_supported;
  void (*Release)(OrtDataTransferImpl*);
  bool (*CanCopy)(const OrtDataTransferImpl*, const OrtMemoryDevice*, const OrtMemoryDevice*);
  OrtStatus* (*CopyTensors)(OrtDataTransferImpl*, const OrtValue**, OrtValue**, OrtSyncStream**, size_t);
};

struct OrtSyncNotificationImpl {
  uint32_t ort_version_supported;
  void (*Release)(OrtSyncNotificationImpl*);
  OrtStatus* (*Activate)(OrtSyncNotificationImpl*);
  OrtStatus* (*WaitOnDevice)(OrtSyncNotificationImpl*, OrtSyncStream*);
  OrtStatus* (*WaitOnHost)(OrtSyncNotificationImpl*);
};

struct OrtSyncStreamImpl {
  uint32_t ort_version_supported;
  void (*Release)(OrtSyncStreamImpl*);
  void* (*GetHandle)(OrtSyncStreamImpl*);
  OrtStatus* (*CreateNotification)(OrtSyncStreamImpl*, OrtSyncNotificationImpl**);
  OrtStatus* (*Flush)(OrtSyncStreamImpl*);
  OrtStatus* (*OnSessionRunEnd)(OrtSyncStreamImpl*);
};

struct OrtExternalResourceImporterImpl {
  uint32_t ort_version_supported;
  bool (*CanImportMemory)(const OrtExternalResourceImporterImpl*, OrtExternalMemoryHandleType);
  OrtStatus* (*ImportMemory)(OrtExternalResourceImporterImpl*, const OrtExternalMemoryDescriptor*,
                             OrtExternalMemoryHandle**);
  void (*ReleaseMemory)(OrtExternalResourceImporterImpl*, OrtExternalMemoryHandle*);
  OrtStatus* (*CreateTensorFromMemory)(OrtExternalResourceImporterImpl*, const OrtExternalMemoryHandle*,
                                       const OrtExternalTensorDescriptor*, OrtValue**);
  bool (*CanImportSemaphore)(const OrtExternalResourceImporterImpl*, OrtExternalSemaphoreType);
  OrtStatus* (*ImportSemaphore)(OrtExternalResourceImporterImpl*, const OrtExternalSemaphoreDescriptor*,
                                OrtExternalSemaphoreHandle**);
  void (*ReleaseSemaphore)(OrtExternalResourceImporterImpl*, OrtExternalSemaphoreHandle*);
  OrtStatus* (*WaitSemaphore)(OrtExternalResourceImporterImpl*, OrtExternalSemaphoreHandle*, OrtSyncStream*, uint64_t);
  OrtStatus* (*SignalSemaphore)(OrtExternalResourceImporterImpl*, OrtExternalSemaphoreHandle*, OrtSyncStream*,
                                uint64_t);
  void (*Release)(OrtExternalResourceImporterImpl*);
};

struct OrtNodeFusionOptions {
  uint32_t ort_version_supported;
  bool drop_constant_initializers;
};

struct OrtNodeComputeInfo {
  uint32_t ort_version_supported;
  OrtStatus* (*CreateState)(OrtNodeComputeInfo*, OrtNodeComputeContext*, void**);
  OrtStatus* (*Compute)(OrtNodeComputeInfo*, void*, OrtKernelContext*);
  void (*ReleaseState)(OrtNodeComputeInfo*, void*);
};

struct OrtKernelImpl {
  uint32_t ort_version_supported;
  uint32_t flags;
  OrtStatus* (*Compute)(OrtKernelImpl*, OrtKernelContext*);
  void (*Release)(OrtKernelImpl*);
  OrtStatus* (*PrePackWeight)(OrtKernelImpl*, const OrtValue*, int, OrtAllocator*, OrtSharedPrePackedWeightCache*,
                              bool*);
  OrtStatus* (*SetSharedPrePackedWeight)(OrtKernelImpl*, const void* const*, const size_t*, size_t, int);
};

struct OrtEp {
  uint32_t ort_version_supported;
  const char* (*GetName)(const OrtEp*);
  OrtStatus* (*GetCapability)(OrtEp*, const OrtGraph*, OrtEpGraphSupportInfo*);
  OrtStatus* (*Compile)(OrtEp*, const OrtGraph**, const OrtNode**, size_t, OrtNodeComputeInfo**, OrtNode**);
  void (*ReleaseNodeComputeInfos)(OrtEp*, OrtNodeComputeInfo**, size_t);
  OrtStatus* (*GetPreferredDataLayout)(OrtEp*, OrtEpDataLayout*);
  OrtStatus* (*ShouldConvertDataLayoutForOp)(OrtEp*, const char*, const char*, OrtEpDataLayout, int*);
  OrtStatus* (*SetDynamicOptions)(OrtEp*, const char* const*, const char* const*, size_t);
  OrtStatus* (*OnRunStart)(OrtEp*, const OrtRunOptions*);
  OrtStatus* (*OnRunEnd)(OrtEp*, const OrtRunOptions*, bool);
  OrtStatus* (*CreateAllocator)(OrtEp*, const OrtMemoryInfo*, OrtAllocator**);
  OrtStatus* (*CreateSyncStreamForDevice)(OrtEp*, const OrtMemoryDevice*, OrtSyncStreamImpl**);
  const char* (*GetCompiledModelCompatibilityInfo)(OrtEp*, const OrtGraph*);
  OrtStatus* (*GetKernelRegistry)(OrtEp*, const OrtKernelRegistry**);
  OrtStatus* (*IsConcurrentRunSupported)(OrtEp*, bool*);
  OrtStatus* (*Sync)(OrtEp*);
  OrtStatus* (*CreateProfiler)(OrtEp*, OrtEpProfilerImpl**);
  bool (*IsGraphCaptureEnabled)(const OrtEp*);
  bool (*IsGraphCaptured)(const OrtEp*, int);
  OrtStatus* (*ReplayGraph)(OrtEp*, int);
  OrtGraphCaptureNodeAssignmentPolicy (*GetGraphCaptureNodeAssignmentPolicy)(const OrtEp*);
  OrtStatus* (*GetAvailableResource)(const OrtEp*, OrtResourceCount*);
  OrtStatus* (*OnSessionInitializationEnd)(OrtEp*);
  OrtStatus* (*GetDefaultMemoryDevice)(const OrtEp*, const OrtMemoryDevice**);
  OrtStatus* (*ReleaseCapturedGraph)(OrtEp*, int);
  OrtStatus* (*GetWeightlessSupport)(const OrtEp*, OrtWeightlessSupport*);
  OrtStatus* (*GetEpContextDataCallbackSupport)(const OrtEp*, uint32_t*);
};

struct OrtEpFactory {
  uint32_t ort_version_supported;
  const char* (*GetName)(const OrtEpFactory*);
  const char* (*GetVendor)(const OrtEpFactory*);
  OrtStatus* (*GetSupportedDevices)(OrtEpFactory*, const OrtHardwareDevice* const*, size_t, OrtEpDevice**, size_t,
                                    size_t*);
  OrtStatus* (*CreateEp)(OrtEpFactory*, const OrtHardwareDevice* const*, const OrtKeyValuePairs* const*, size_t,
                         const OrtSessionOptions*, const OrtLogger*, OrtEp**);
  void (*ReleaseEp)(OrtEpFactory*, OrtEp*);
  uint32_t (*GetVendorId)(const OrtEpFactory*);
  const char* (*GetVersion)(const OrtEpFactory*);
  OrtStatus* (*ValidateCompiledModelCompatibilityInfo)(OrtEpFactory*, const OrtHardwareDevice* const*, size_t,
                                                       const char*, OrtCompiledModelCompatibility*);
  OrtStatus* (*CreateAllocator)(OrtEpFactory*, const OrtMemoryInfo*, const OrtKeyValuePairs*, OrtAllocator**);
  void (*ReleaseAllocator)(OrtEpFactory*, OrtAllocator*);
  OrtStatus* (*CreateDataTransfer)(OrtEpFactory*, OrtDataTransferImpl**);
  bool (*IsStreamAware)(const OrtEpFactory*);
  OrtStatus* (*CreateSyncStreamForDevice)(OrtEpFactory*, const OrtMemoryDevice*, const OrtKeyValuePairs*,
                                          OrtSyncStreamImpl**);
  OrtStatus* (*GetHardwareDeviceIncompatibilityDetails)(OrtEpFactory*, const OrtHardwareDevice*,
                                                        OrtDeviceEpIncompatibilityDetails*);
  OrtStatus* (*CreateExternalResourceImporterForDevice)(OrtEpFactory*, const OrtEpDevice*,
                                                        OrtExternalResourceImporterImpl**);
  OrtStatus* (*GetNumCustomOpDomains)(OrtEpFactory*, size_t*);
  OrtStatus* (*GetCustomOpDomains)(OrtEpFactory*, OrtCustomOpDomain**, size_t);
  OrtStatus* (*InitGraphicsInterop)(OrtEpFactory*, const OrtEpDevice*, const OrtGraphicsInteropConfig*);
  OrtStatus* (*DeinitGraphicsInterop)(OrtEpFactory*, const OrtEpDevice*);
  OrtStatus* (*SelectBestModelCandidate)(OrtEpFactory*, const OrtHardwareDevice*, const OrtKeyValuePairs* const*,
                                         size_t, const OrtSessionOptions*, size_t*);
};

struct OrtThreadPoolCallbacksConfig {
  uint32_t version;
  void* (*on_enqueue)(void*);
  void (*on_start_work)(void*, void*);
  void (*on_stop_work)(void*, void*);
  void (*on_abandon)(void*, void*);
  void* user_context;
};

struct OrtEnvCreationOptions {
  uint32_t version;
  int32_t logging_severity_level;
  const char* log_id;
  OrtLoggingFunction custom_logging_function;
  void* custom_logging_param;
  const OrtThreadingOptions* threading_options;
  const OrtKeyValuePairs* config_entries;
};

using RegisterCustomOpsFn = OrtStatus* (*)(OrtSessionOptions*, const OrtApiBase*);
using CreateEpApiFactoriesFn = OrtStatus* (*)(const char*, const OrtApiBase*, const OrtLogger*, OrtEpFactory**, size_t,
                                              size_t*);
using ReleaseEpApiFactoryFn = OrtStatus* (*)(OrtEpFactory*);

}  // namespace ferrule::ort
