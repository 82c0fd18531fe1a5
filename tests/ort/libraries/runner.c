/* runner RUNTIME MODEL LENGTH operators|provider LIBRARY
 *
 * A C program that runs a model on either runtime, and prints the elements of its first output. The second free
 * dimension of an input has LENGTH, and the others 1. */
#include <dlfcn.h>
#include <onnxruntime_c_api.h>
#include <stdio.h>

enum { kMost = 8 };
static const OrtApi* api;

static void check(OrtStatus* status) {
  if (status == NULL) return;
  fprintf(stderr, "%s\n", api->GetErrorMessage(status));
  exit(1);
}

static size_t count_of(const OrtValue* value) {
  size_t count = 0;
  OrtTensorTypeAndShapeInfo* info = NULL;
  check(api->GetTensorTypeAndShape(value, &info));
  check(api->GetTensorShapeElementCount(info, &count));
  api->ReleaseTensorTypeAndShapeInfo(info);
  return count;
}

static OrtValue* make_input(OrtSession* session, size_t index, int64_t length, OrtAllocator* allocator) {
  OrtTypeInfo* type = NULL;
  const OrtTensorTypeAndShapeInfo* info = NULL;
  ONNXTensorElementDataType element;
  int64_t shape[kMost];
  size_t rank = 0;
  check(api->SessionGetInputTypeInfo(session, index, &type));
  check(api->CastTypeInfoToTensorInfo(type, &info));
  check(api->GetTensorElementType(info, &element));
  check(api->GetDimensionsCount(info, &rank));
  check(api->GetDimensions(info, shape, rank));
  for (size_t axis = 0, free_axes = 0; axis < rank; ++axis) {
    if (shape[axis] < 0) shape[axis] = free_axes++ == 1 ? length : 1;
  }
  api->ReleaseTypeInfo(type);

  OrtValue* value = NULL;
  void* data = NULL;
  check(api->CreateTensorAsOrtValue(allocator, shape, rank, element, &value));
  check(api->GetTensorMutableData(value, &data));
  for (size_t i = 0, count = count_of(value); i < count; ++i) {
    if (element == ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT) ((float*)data)[i] = (float)(i * 37 % 101) / 101;
    /* A scalar is a sample rate, the first input has tokens, and the others are masks. */
    if (element == ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64)
      ((int64_t*)data)[i] = rank == 0 ? 16000 : index == 0 ? 1000 + (int64_t)i : 1;
  }
  return value;
}

static void add_provider(OrtEnv* env, OrtSessionOptions* options, const char* library) {
  const OrtEpDevice* const* devices = NULL;
  size_t count = 0;
  check(api->RegisterExecutionProviderLibrary(env, "PlugIn", library));
  check(api->GetEpDevices(env, &devices, &count));
  for (size_t i = 0; i < count; ++i) {
    if (api->GetKeyValue(api->EpDevice_EpMetadata(devices[i]), "library_path") == NULL) continue;
    check(api->SessionOptionsAppendExecutionProvider_V2(options, env, &devices[i], 1, NULL, NULL, 0));
    return;
  }
  check(api->CreateStatus(ORT_FAIL, "the library has no device"));
}

int main(int argc, char** argv) {
  void* runtime = argc == 6 ? dlopen(argv[1], RTLD_NOW) : NULL;
  if (runtime == NULL) return 2;
  const OrtApiBase* (*get_base)(void) = NULL;
  *(void**)&get_base = dlsym(runtime, "OrtGetApiBase");
  api = get_base()->GetApi(ORT_API_VERSION);

  OrtEnv* env = NULL;
  OrtSessionOptions* options = NULL;
  OrtSession* session = NULL;
  OrtAllocator* allocator = NULL;
  check(api->CreateEnv(ORT_LOGGING_LEVEL_ERROR, "runner", &env));
  check(api->GetAllocatorWithDefaultOptions(&allocator));
  check(api->CreateSessionOptions(&options));
  if (strcmp(argv[4], "operators") == 0) {
    check(api->RegisterCustomOpsLibrary_V2(options, argv[5]));
  } else {
    add_provider(env, options, argv[5]);
  }
  check(api->CreateSession(env, argv[2], options, &session));

  char* names[kMost];
  char* output_name = NULL;
  OrtValue* inputs[kMost];
  OrtValue* output = NULL;
  float* elements = NULL;
  size_t count = 0;
  check(api->SessionGetInputCount(session, &count));
  for (size_t i = 0; i < count; ++i) {
    check(api->SessionGetInputName(session, i, allocator, &names[i]));
    inputs[i] = make_input(session, i, atoi(argv[3]), allocator);
  }
  check(api->SessionGetOutputName(session, 0, allocator, &output_name));
  check(api->Run(session, NULL, (const char* const*)names, (const OrtValue* const*)inputs, count,
                 (const char* const*)&output_name, 1, &output));
  check(api->GetTensorMutableData(output, (void**)&elements));
  for (size_t i = 0, size = count_of(output); i < size; ++i) printf("%.9g\n", elements[i]);

  api->ReleaseValue(output);
  api->ReleaseSession(session);
  api->ReleaseSessionOptions(options);
  api->ReleaseEnv(env);
  return 0;
}
