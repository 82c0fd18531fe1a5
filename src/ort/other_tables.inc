// The slots of the tables that OrtApi leads to, in order, as of ONNX Runtime 1.31. Whoever includes this file defines
// TABLE(name), END_TABLE(name), and SLOT as for slots.inc.

TABLE(OrtCompileApi)
SLOT(Served, void, ReleaseModelCompilationOptions, (OrtModelCompilationOptions*))
SLOT(Served, OrtStatus*, CreateModelCompilationOptionsFromSessionOptions, (const OrtEnv*, const OrtSessionOptions*,
     OrtModelCompilationOptions**))
SLOT(Served, OrtStatus*, ModelCompilationOptions_SetInputModelPath, (OrtModelCompilationOptions*, const PathChar*))
SLOT(Served, OrtStatus*, ModelCompilationOptions_SetInputModelFromBuffer, (OrtModelCompilationOptions*, const void*,
     size_t))
SLOT(Served, OrtStatus*, ModelCompilationOptions_SetOutputModelPath, (OrtModelCompilationOptions*, const PathChar*))
SLOT(Served, OrtStatus*, ModelCompilationOptions_SetOutputModelExternalInitializersFile, (OrtModelCompilationOptions*,
     const PathChar*, size_t))
SLOT(Served, OrtStatus*, ModelCompilationOptions_SetOutputModelBuffer, (OrtModelCompilationOptions*, OrtAllocator*,
     void**, size_t*))
SLOT(Served, OrtStatus*, ModelCompilationOptions_SetEpContextEmbedMode, (OrtModelCompilationOptions*, bool))
SLOT(Served, OrtStatus*, CompileModel, (const OrtEnv*, const OrtModelCompilationOptions*))
SLOT(Served, OrtStatus*, ModelCompilationOptions_SetFlags, (OrtModelCompilationOptions*, uint32_t))
SLOT(Served, OrtStatus*, ModelCompilationOptions_SetEpContextBinaryInformation, (OrtModelCompilationOptions*,
     const PathChar*, const PathChar*))
SLOT(Served, OrtStatus*, ModelCompilationOptions_SetGraphOptimizationLevel, (OrtModelCompilationOptions*,
     GraphOptimizationLevel))
SLOT(Served, OrtStatus*, ModelCompilationOptions_SetOutputModelWriteFunc, (OrtModelCompilationOptions*,
     OrtWriteBufferFunc, void*))
SLOT(Served, OrtStatus*, ModelCompilationOptions_SetOutputModelGetInitializerLocationFunc, (OrtModelCompilationOptions*,
     OrtGetInitializerLocationFunc, void*))
SLOT(Served, OrtStatus*, ModelCompilationOptions_SetInputModel, (OrtModelCompilationOptions*, const OrtModel*))
SLOT(Served, OrtStatus*, ModelCompilationOptions_SetWeightlessEnabled, (OrtModelCompilationOptions*, bool))
SLOT(Served, OrtStatus*, ModelCompilationOptions_SetEpContextDataWriteFunc, (OrtModelCompilationOptions*,
     OrtWriteNamedBufferFunc, void*))
SLOT(Served, OrtStatus*, ModelCompilationOptions_SetOutputModelExternalInitializersBuffer, (OrtModelCompilationOptions*,
     const PathChar*, size_t, OrtAllocator*, void**, size_t*))
SLOT(Served, OrtStatus*, ModelCompilationOptions_SetOutputModelExternalInitializersAlignment,
     (OrtModelCompilationOptions*, size_t, size_t))
END_TABLE(OrtCompileApi)

TABLE(OrtModelEditorApi)
SLOT(Served, OrtStatus*, CreateTensorTypeInfo, (const OrtTensorTypeAndShapeInfo*, OrtTypeInfo**))
SLOT(Served, OrtStatus*, CreateSparseTensorTypeInfo, (const OrtTensorTypeAndShapeInfo*, OrtTypeInfo**))
SLOT(Served, OrtStatus*, CreateMapTypeInfo, (ONNXTensorElementDataType, const OrtTypeInfo*, OrtTypeInfo**))
SLOT(Served, OrtStatus*, CreateSequenceTypeInfo, (const OrtTypeInfo*, OrtTypeInfo**))
SLOT(Served, OrtStatus*, CreateOptionalTypeInfo, (const OrtTypeInfo*, OrtTypeInfo**))
SLOT(Served, OrtStatus*, CreateValueInfo, (const char*, const OrtTypeInfo*, OrtValueInfo**))
SLOT(Served, OrtStatus*, CreateNode, (const char*, const char*, const char*, const char* const*, size_t,
     const char* const*, size_t, OrtOpAttr**, size_t, OrtNode**))
SLOT(Served, OrtStatus*, CreateGraph, (OrtGraph**))
SLOT(Served, OrtStatus*, SetGraphInputs, (OrtGraph*, OrtValueInfo**, size_t))
SLOT(Served, OrtStatus*, SetGraphOutputs, (OrtGraph*, OrtValueInfo**, size_t))
SLOT(Served, OrtStatus*, AddInitializerToGraph, (OrtGraph*, const char*, OrtValue*, bool))
SLOT(Served, OrtStatus*, AddNodeToGraph, (OrtGraph*, OrtNode*))
SLOT(Served, OrtStatus*, CreateModel, (const char* const*, const int*, size_t, OrtModel**))
SLOT(Served, OrtStatus*, AddGraphToModel, (OrtModel*, OrtGraph*))
SLOT(Served, OrtStatus*, CreateSessionFromModel, (const OrtEnv*, const OrtModel*, const OrtSessionOptions*,
     OrtSession**))
SLOT(Served, OrtStatus*, CreateModelEditorSession, (const OrtEnv*, const PathChar*, const OrtSessionOptions*,
     OrtSession**))
SLOT(Served, OrtStatus*, CreateModelEditorSessionFromArray, (const OrtEnv*, const void*, size_t,
     const OrtSessionOptions*, OrtSession**))
SLOT(Served, OrtStatus*, SessionGetOpsetForDomain, (const OrtSession*, const char*, int*))
SLOT(Served, OrtStatus*, ApplyModelToModelEditorSession, (OrtSession*, OrtModel*))
SLOT(Served, OrtStatus*, FinalizeModelEditorSession, (OrtSession*, const OrtSessionOptions*,
     OrtPrepackedWeightsContainer*))
END_TABLE(OrtModelEditorApi)

TABLE(OrtInteropApi)
SLOT(Served, OrtStatus*, CreateExternalResourceImporterForDevice, (const OrtEpDevice*, OrtExternalResourceImporter**))
SLOT(Served, void, ReleaseExternalResourceImporter, (OrtExternalResourceImporter*))
SLOT(Served, OrtStatus*, CanImportMemory, (const OrtExternalResourceImporter*, OrtExternalMemoryHandleType, bool*))
SLOT(Served, OrtStatus*, ImportMemory, (OrtExternalResourceImporter*, const OrtExternalMemoryDescriptor*,
     OrtExternalMemoryHandle**))
SLOT(Served, void, ReleaseExternalMemoryHandle, (OrtExternalMemoryHandle*))
SLOT(Served, OrtStatus*, CreateTensorFromMemory, (OrtExternalResourceImporter*, const OrtExternalMemoryHandle*,
     const OrtExternalTensorDescriptor*, OrtValue**))
SLOT(Served, OrtStatus*, CanImportSemaphore, (const OrtExternalResourceImporter*, OrtExternalSemaphoreType, bool*))
SLOT(Served, OrtStatus*, ImportSemaphore, (OrtExternalResourceImporter*, const OrtExternalSemaphoreDescriptor*,
     OrtExternalSemaphoreHandle**))
SLOT(Served, void, ReleaseExternalSemaphoreHandle, (OrtExternalSemaphoreHandle*))
SLOT(Served, OrtStatus*, WaitSemaphore, (OrtExternalResourceImporter*, OrtExternalSemaphoreHandle*, OrtSyncStream*,
     uint64_t))
SLOT(Served, OrtStatus*, SignalSemaphore, (OrtExternalResourceImporter*, OrtExternalSemaphoreHandle*, OrtSyncStream*,
     uint64_t))
SLOT(Served, OrtStatus*, InitGraphicsInteropForEpDevice, (const OrtEpDevice*, const OrtGraphicsInteropConfig*))
SLOT(Served, OrtStatus*, DeinitGraphicsInteropForEpDevice, (const OrtEpDevice*))
END_TABLE(OrtInteropApi)

// A provider needs the absent slots only when it is asked for a kernel of If, Loop or Scan, for a profiler, or to share
// packed weights. ferrule asks for none of these.
TABLE(OrtEpApi)
SLOT(Served, OrtStatus*, CreateEpDevice, (OrtEpFactory*, const OrtHardwareDevice*, const OrtKeyValuePairs*,
     const OrtKeyValuePairs*, OrtEpDevice**))
SLOT(Served, void, ReleaseEpDevice, (OrtEpDevice*))
SLOT(Served, OrtStatus*, EpGraphSupportInfo_AddNodesToFuse, (OrtEpGraphSupportInfo*, const OrtNode* const*, size_t,
     const OrtNodeFusionOptions*))
SLOT(Served, OrtStatus*, EpGraphSupportInfo_AddSingleNode, (OrtEpGraphSupportInfo*, const OrtNode*))
SLOT(Served, const char*, NodeComputeContext_NodeName, (const OrtNodeComputeContext*))
SLOT(Served, OrtStatus*, EpDevice_AddAllocatorInfo, (OrtEpDevice*, const OrtMemoryInfo*))
SLOT(Served, const OrtMemoryDevice*, MemoryInfo_GetMemoryDevice, (const OrtMemoryInfo*))
SLOT(Served, const OrtMemoryDevice*, Value_GetMemoryDevice, (const OrtValue*))
SLOT(Served, bool, MemoryDevice_AreEqual, (const OrtMemoryDevice*, const OrtMemoryDevice*))
SLOT(Served, OrtMemoryInfoDeviceType, MemoryDevice_GetDeviceType, (const OrtMemoryDevice*))
SLOT(Served, OrtDeviceMemoryType, MemoryDevice_GetMemoryType, (const OrtMemoryDevice*))
SLOT(Served, uint32_t, MemoryDevice_GetVendorId, (const OrtMemoryDevice*))
SLOT(Served, uint32_t, MemoryDevice_GetDeviceId, (const OrtMemoryDevice*))
SLOT(Served, const OrtSyncStreamImpl*, SyncStream_GetImpl, (const OrtSyncStream*))
SLOT(Served, uint64_t, SyncStream_GetSyncId, (const OrtSyncStream*))
SLOT(Served, uint64_t, GetSyncIdForLastWaitOnSyncStream, (const OrtSyncStream*, const OrtSyncStream*))
SLOT(Served, OrtStatus*, CreateHardwareDevice, (OrtHardwareDeviceType, uint32_t, uint32_t, const char*,
     const OrtKeyValuePairs*, OrtHardwareDevice**))
SLOT(Served, void, ReleaseHardwareDevice, (OrtHardwareDevice*))
SLOT(Served, OrtStatus*, CreateKernelRegistry, (OrtKernelRegistry**))
SLOT(Served, void, ReleaseKernelRegistry, (OrtKernelRegistry*))
SLOT(Served, OrtStatus*, KernelRegistry_AddKernel, (OrtKernelRegistry*, const OrtKernelDef*, OrtKernelCreateFunc,
     void*))
SLOT(Served, OrtStatus*, CreateKernelDefBuilder, (OrtKernelDefBuilder**))
SLOT(Served, void, ReleaseKernelDefBuilder, (OrtKernelDefBuilder*))
SLOT(Served, OrtStatus*, KernelDefBuilder_SetOperatorType, (OrtKernelDefBuilder*, const char*))
SLOT(Served, OrtStatus*, KernelDefBuilder_SetDomain, (OrtKernelDefBuilder*, const char*))
SLOT(Served, OrtStatus*, KernelDefBuilder_SetSinceVersion, (OrtKernelDefBuilder*, int, int))
SLOT(Served, OrtStatus*, KernelDefBuilder_SetExecutionProvider, (OrtKernelDefBuilder*, const char*))
SLOT(Served, OrtStatus*, KernelDefBuilder_SetInputMemType, (OrtKernelDefBuilder*, size_t, OrtMemType))
SLOT(Served, OrtStatus*, KernelDefBuilder_SetOutputMemType, (OrtKernelDefBuilder*, size_t, OrtMemType))
SLOT(Served, OrtStatus*, KernelDefBuilder_AddTypeConstraint, (OrtKernelDefBuilder*, const char*,
     const OrtDataType* const*, size_t))
SLOT(Served, OrtStatus*, KernelDefBuilder_AddInputOutputAliases, (OrtKernelDefBuilder*, const int*, const int*, size_t))
SLOT(Served, OrtStatus*, KernelDefBuilder_AddInputOutputMutableAliases, (OrtKernelDefBuilder*, const int*, const int*,
     size_t))
SLOT(Served, OrtStatus*, KernelDefBuilder_Build, (OrtKernelDefBuilder*, OrtKernelDef**))
SLOT(Served, void, ReleaseKernelDef, (OrtKernelDef*))
SLOT(Served, const char*, KernelDef_GetOperatorType, (const OrtKernelDef*))
SLOT(Served, const char*, KernelDef_GetDomain, (const OrtKernelDef*))
SLOT(Served, OrtStatus*, KernelDef_GetSinceVersion, (const OrtKernelDef*, int*, int*))
SLOT(Served, const char*, KernelDef_GetExecutionProvider, (const OrtKernelDef*))
SLOT(Served, OrtStatus*, KernelDef_GetInputMemType, (const OrtKernelDef*, size_t, OrtMemType*))
SLOT(Served, OrtStatus*, KernelDef_GetOutputMemType, (const OrtKernelDef*, size_t, OrtMemType*))
SLOT(Served, OrtStatus*, GetTensorDataType, (ONNXTensorElementDataType, const OrtDataType**))
SLOT(Served, OrtStatus*, EpGraphSupportInfo_LookUpKernel, (OrtEpGraphSupportInfo*, const OrtNode*,
     const OrtKernelDef**))
SLOT(Absent, OrtStatus*, SharedPrePackedWeightCache_StoreWeightData, (OrtSharedPrePackedWeightCache*, void**, size_t*,
     size_t))
SLOT(Served, OrtStatus*, KernelInfo_GetEp, (const OrtKernelInfo*, const OrtEp**))
SLOT(Served, OrtStatus*, DeviceEpIncompatibilityDetails_SetDetails, (OrtDeviceEpIncompatibilityDetails*, uint32_t,
     int32_t, const char*))
SLOT(Absent, OrtStatus*, CreateIfKernel, (const OrtKernelInfo*, OrtKernelImpl**))
SLOT(Absent, OrtStatus*, CreateLoopKernel, (const OrtKernelInfo*, OrtLoopKernelHelper*, OrtKernelImpl**))
SLOT(Absent, OrtStatus*, CreateScanKernel, (const OrtKernelInfo*, OrtScanKernelHelper*, OrtKernelImpl**))
SLOT(Served, void, ReleaseKernelImpl, (OrtKernelImpl*))
SLOT(Served, OrtStatus*, GetEnvConfigEntries, (OrtKeyValuePairs**))
SLOT(Served, OrtStatus*, GetOpSchema, (const char*, int, const char*, OrtOpSchema**))
SLOT(Served, void, ReleaseOpSchema, (OrtOpSchema*))
SLOT(Served, OrtStatus*, OpSchema_GetSinceVersion, (const OrtOpSchema*, int*))
SLOT(Served, OrtStatus*, OpSchema_GetNumInputs, (const OrtOpSchema*, size_t*))
SLOT(Served, OrtStatus*, OpSchema_GetInputName, (const OrtOpSchema*, size_t, const char**))
SLOT(Served, OrtStatus*, OpSchema_GetInputTypeConstraint, (const OrtOpSchema*, size_t,
     const OrtOpSchemaTypeConstraint**))
SLOT(Served, OrtStatus*, OpSchema_GetNumOutputs, (const OrtOpSchema*, size_t*))
SLOT(Served, OrtStatus*, OpSchema_GetOutputName, (const OrtOpSchema*, size_t, const char**))
SLOT(Served, OrtStatus*, OpSchema_GetOutputTypeConstraint, (const OrtOpSchema*, size_t,
     const OrtOpSchemaTypeConstraint**))
SLOT(Served, OrtStatus*, OpSchema_GetTypeConstraintCount, (const OrtOpSchema*, size_t*))
SLOT(Served, OrtStatus*, OpSchema_GetTypeConstraint, (const OrtOpSchema*, size_t, const OrtOpSchemaTypeConstraint**))
SLOT(Served, OrtStatus*, OpSchemaTypeConstraint_GetTypeParamName, (const OrtOpSchemaTypeConstraint*, const char**))
SLOT(Served, OrtStatus*, OpSchemaTypeConstraint_GetAllowedTypes, (const OrtOpSchemaTypeConstraint*, const char* const**,
     size_t*))
SLOT(Served, OrtStatus*, OpSchemaTypeConstraint_GetInputIndices, (const OrtOpSchemaTypeConstraint*, const size_t**,
     size_t*))
SLOT(Served, OrtStatus*, OpSchemaTypeConstraint_GetOutputIndices, (const OrtOpSchemaTypeConstraint*, const size_t**,
     size_t*))
SLOT(Absent, OrtStatus*, CreateProfilingEvent, (OrtProfilingEventCategory, int32_t, int32_t, const char*, int64_t,
     int64_t, const char* const*, const char* const*, size_t, OrtProfilingEvent**))
SLOT(Absent, void, ReleaseProfilingEvent, (OrtProfilingEvent*))
SLOT(Absent, OrtStatus*, ProfilingEvent_GetCategory, (const OrtProfilingEvent*, OrtProfilingEventCategory*))
SLOT(Absent, OrtStatus*, ProfilingEvent_GetName, (const OrtProfilingEvent*, const char**))
SLOT(Absent, OrtStatus*, ProfilingEvent_GetTimestampUs, (const OrtProfilingEvent*, int64_t*))
SLOT(Absent, OrtStatus*, ProfilingEvent_GetDurationUs, (const OrtProfilingEvent*, int64_t*))
SLOT(Absent, OrtStatus*, ProfilingEvent_GetArgValue, (const OrtProfilingEvent*, const char*, const char**))
SLOT(Absent, OrtStatus*, ProfilingEventsContainer_AddEvents, (OrtProfilingEventsContainer*,
     const OrtProfilingEvent* const*, size_t))
SLOT(Served, OrtStatus*, SessionOptionsGetWeightlessSourceModelBuffer, (const OrtSessionOptions*, const void**,
     size_t*))
SLOT(Served, OrtStatus*, SessionOptionsGetEpContextConfig, (const OrtSessionOptions*, OrtEpContextConfig**))
SLOT(Served, void, ReleaseEpContextConfig, (OrtEpContextConfig*))
SLOT(Served, OrtStatus*, EpContextConfigGetEpContextDataReadFunc, (const OrtEpContextConfig*, OrtReadNamedBufferFunc*,
     void**))
SLOT(Served, OrtStatus*, EpContextConfigGetEpContextDataWriteFunc, (const OrtEpContextConfig*, OrtWriteNamedBufferFunc*,
     void**))
END_TABLE(OrtEpApi)

TABLE(OrtModelPackageApi)
SLOT(Absent, OrtStatus*, CreateModelPackageOptionsFromSessionOptions, (const OrtEnv*, const OrtSessionOptions*,
     OrtModelPackageOptions**))
SLOT(Absent, void, ReleaseModelPackageOptions, (OrtModelPackageOptions*))
SLOT(Absent, OrtStatus*, CreateModelPackageContext, (const PathChar*, OrtModelPackageContext**))
SLOT(Absent, void, ReleaseModelPackageContext, (OrtModelPackageContext*))
SLOT(Absent, OrtStatus*, ModelPackage_GetSchemaVersion, (const OrtModelPackageContext*, int64_t*))
SLOT(Absent, OrtStatus*, ModelPackage_GetComponentCount, (const OrtModelPackageContext*, size_t*))
SLOT(Absent, OrtStatus*, ModelPackage_GetComponentNames, (const OrtModelPackageContext*, const char* const**, size_t*))
SLOT(Absent, OrtStatus*, ModelPackage_GetVariantCount, (const OrtModelPackageContext*, const char*, size_t*))
SLOT(Absent, OrtStatus*, ModelPackage_GetVariantNames, (const OrtModelPackageContext*, const char*, const char* const**,
     size_t*))
SLOT(Absent, OrtStatus*, ModelPackage_GetVariantEpName, (const OrtModelPackageContext*, const char*, const char*,
     const char**))
SLOT(Absent, OrtStatus*, ModelPackage_ResolveStringRef, (const OrtModelPackageContext*, const char*, const char*, int,
     const char**))
SLOT(Absent, OrtStatus*, SelectComponent, (const OrtModelPackageContext*, const char*, const OrtModelPackageOptions*,
     OrtModelPackageComponentContext**))
SLOT(Absent, void, ReleaseModelPackageComponentContext, (OrtModelPackageComponentContext*))
SLOT(Absent, OrtStatus*, ModelPackageComponent_GetSelectedVariantName, (const OrtModelPackageComponentContext*,
     const char**))
SLOT(Absent, OrtStatus*, ModelPackageComponent_GetSelectedVariantFolderPath, (const OrtModelPackageComponentContext*,
     const PathChar**))
SLOT(Absent, OrtStatus*, CreateSession, (const OrtEnv*, OrtModelPackageComponentContext*, const OrtSessionOptions*,
     OrtSession**))
END_TABLE(OrtModelPackageApi)
