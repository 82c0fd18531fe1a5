// A C program for ONNX Runtime. It streams audio.f32 through Silero VAD, and prints each step's probability of speech.
// Usage: platform_client MODEL OPTIMIZED_MODEL PROFILE_PREFIX
#include <onnxruntime_c_api.h>
#include <stdio.h>

enum { kContext = 64, kStep = 512 };

static const OrtApi* api;

static void check(OrtStatus* status) {
  if (status == NULL) return;
  fprintf(stderr, "%s\n", api->GetErrorMessage(status));
  exit(1);
}

static OrtValue* tensor_on(void* data, size_t bytes, const int64_t* shape, size_t rank,
                           ONNXTensorElementDataType type) {
  OrtMemoryInfo* memory = NULL;
  OrtValue* value = NULL;
  check(api->CreateCpuMemoryInfo(OrtArenaAllocator, OrtMemTypeDefault, &memory));
  check(api->CreateTensorWithDataAsOrtValue(memory, data, bytes, shape, rank, type, &value));
  api->ReleaseMemoryInfo(memory);
  return value;
}

static void stream(OrtSession* session, FILE* audio) {
  static float samples[kContext + kStep];
  static float state[2 * 128];
  static int64_t rate = 16000;
  const char* input_names[] = {"input", "state", "sr"};
  const char* output_names[] = {"output", "stateN"};
  OrtValue* inputs[] = {
      tensor_on(samples, sizeof(samples), (int64_t[]){1, kContext + kStep}, 2, ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT),
      tensor_on(state, sizeof(state), (int64_t[]){2, 1, 128}, 3, ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT),
      tensor_on(&rate, sizeof(rate), NULL, 0, ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64),
  };
  while (fread(samples + kContext, sizeof(float), kStep, audio) == kStep) {
    OrtValue* outputs[] = {NULL, NULL};
    float* probability = NULL;
    check(api->Run(session, NULL, input_names, (const OrtValue* const*)inputs, 3, output_names, 2, outputs));
    check(api->GetTensorMutableData(outputs[0], (void**)&probability));
    printf("%.7f\n", *probability);
    api->ReleaseValue(outputs[0]);
    api->ReleaseValue(inputs[1]);
    inputs[1] = outputs[1];
    memcpy(samples, samples + kStep, kContext * sizeof(float));
  }
  for (int i = 0; i < 3; ++i) api->ReleaseValue(inputs[i]);
}

#ifdef _WIN32
int wmain(int argc, wchar_t** argv) {
#else
int main(int argc, char** argv) {
#endif
  FILE* audio = fopen("audio.f32", "rb");
  if (argc != 4 || audio == NULL) return 2;
  api = OrtGetApiBase()->GetApi(ORT_API_VERSION);
  OrtEnv* env = NULL;
  OrtSessionOptions* options = NULL;
  OrtSession* session = NULL;
  check(api->CreateEnv(ORT_LOGGING_LEVEL_WARNING, "client", &env));
  check(api->CreateSessionOptions(&options));
  check(api->SetOptimizedModelFilePath(options, argv[2]));
  check(api->EnableProfiling(options, argv[3]));
  check(api->CreateSession(env, argv[1], options, &session));
  stream(session, audio);
  api->ReleaseSession(session);
  api->ReleaseSessionOptions(options);
  api->ReleaseEnv(env);
  return fclose(audio);
}
