// Lifetime mistakes that programs make. Each gives the right answer or an error; docs/safety.md lists them.
#include <atomic>
#include <optional>
#include <thread>

#include "client.h"

namespace {

// Reuses freed memory, so that a dangling read shows even without AddressSanitizer.
void churn() {
  Ort::Session session = load("scalar");
  for (int i = 0; i < 100; ++i) run(session, tensor<int64_t>({}, {i})).GetTypeInfo();
}

TEST(Lifetime, TensorViewOfADeclaredType) {
  std::optional<Ort::Session> session = load("affine");
  const auto input = session->GetInputTypeInfo(0).GetTensorTypeAndShapeInfo();
  const auto output = session->GetOutputTypeInfo(0).GetTensorTypeAndShapeInfo();
  const auto initializer = session->GetOverridableInitializerTypeInfo(0).GetTensorTypeAndShapeInfo();
  const Names names = session->GetOutputTypeInfo(0).GetTensorTypeAndShapeInfo().GetSymbolicDimensions();
  session.reset();
  churn();
  for (const auto& info : {input, output}) {
    EXPECT_THAT(info.GetShape(), ElementsAre(-1, 3));
    EXPECT_THAT(info.GetSymbolicDimensions(), ElementsAre(StrEq("batch"), StrEq("")));
    EXPECT_EQ(info.GetElementType(), ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT);
  }
  EXPECT_THAT(initializer.GetShape(), ElementsAre(1));
  EXPECT_THAT(names, ElementsAre(StrEq("batch"), StrEq("")));
}

TEST(Lifetime, ContainerViewsOfADeclaredType) {
  const auto sequence = load("sequence").GetInputTypeInfo(0).GetSequenceTypeInfo();
  const auto map = load("maps").GetOutputTypeInfo(0).GetSequenceTypeInfo().GetSequenceElementType().GetMapTypeInfo();
  const auto optional = load("optional").GetInputTypeInfo(0).GetOptionalTypeInfo();
  const auto element = sequence.GetSequenceElementType().GetTensorTypeAndShapeInfo();
  const auto content = optional.GetOptionalElementType().GetTensorTypeAndShapeInfo();
  churn();
  EXPECT_THAT(element.GetSymbolicDimensions(), ElementsAre(StrEq("length")));
  EXPECT_THAT(content.GetShape(), ElementsAre(2));
  EXPECT_EQ(map.GetMapKeyType(), ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64);
  EXPECT_EQ(map.GetMapValueType().GetTensorTypeAndShapeInfo().GetElementType(), ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT);
}

TEST(Lifetime, ViewOfAValuesTypeLivesWithTheValueOrTheTypeInfo) {
  Ort::Value value = ones();
  const auto view = value.GetTypeInfo().GetTensorTypeAndShapeInfo();
  churn();
  EXPECT_THAT(view.GetShape(), ElementsAre(1, 3));
  Ort::TypeInfo info = value.GetTypeInfo();
  value = Ort::Value(nullptr);
  churn();
  EXPECT_THAT(view.GetShape(), ElementsAre(1, 3));
  info = Ort::TypeInfo(nullptr);
  EXPECT_FAILS(view.GetShape(), ORT_INVALID_ARGUMENT, "already released");
}

TEST(Lifetime, ViewOfASequenceValuesType) {
  const Ort::Value value = Ort::Value::CreateSequence(list(ones()));
  const auto sequence = value.GetTypeInfo().GetSequenceTypeInfo();
  const auto element = sequence.GetSequenceElementType().GetTensorTypeAndShapeInfo();
  churn();
  EXPECT_EQ(element.GetElementType(), ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT);
}

TEST(Lifetime, NamesAreKeptAfterTheyAreFreed) {
  Ort::Session session = load("affine");
  const Ort::AllocatorWithDefaultOptions allocator;
  const char* input = session.GetInputNameAllocated(0, allocator).get();
  const char* output = session.GetOutputNameAllocated(0, allocator).get();
  const char* labels = session.GetModelMetadata().LookupCustomMetadataMapAllocated("labels", allocator).get();
  churn();
  const Ort::Value x = ones();
  EXPECT_EQ(elements(session.Run({}, &input, &x, 1, &output, 1)[0]), kAffineOfOnes);
  EXPECT_STREQ(labels, "cat,dog");
  EXPECT_EQ(session.GetModelMetadata().LookupCustomMetadataMapAllocated("labels", allocator).get(), labels);
}

TEST(Lifetime, NamePassedToFree) {
  const Ort::Session session = load("affine");
  for (int i = 0; i < 3; ++i) {
    char* name = session.GetOutputNameAllocated(1, Ort::AllocatorWithDefaultOptions()).release();
    EXPECT_STREQ(name, "weights");
    std::free(name);
  }
}

TEST(Lifetime, EnvAndItsLogFunctionGoBeforeTheSession) {
  auto log = std::make_unique<Log>();
  Ort::Session session(log->env(ORT_LOGGING_LEVEL_VERBOSE), model_path("affine").c_str(), {});
  EXPECT_EQ(log->lines.size(), 1);
  log.reset();
  testing::internal::CaptureStderr();
  EXPECT_EQ(elements(run(session, ones())), kAffineOfOnes);
  EXPECT_THAT(testing::internal::GetCapturedStderr(), HasSubstr("The run finished"));
}

TEST(Lifetime, SessionReleasedDuringARun) {
  // Nothing tells when a run has begun, so this goes on, with longer runs, until a release falls inside one.
  for (int64_t turns = 1000;; turns += turns / 2) {
    OrtSession* session = load("count").release();
    const Ort::Value input = tensor<int64_t>({}, {turns});
    OrtValue* output = nullptr;
    const auto run_once = [&] {
      const OrtValue* inputs = input;
      return outcome(api().Run(session, nullptr, Names{"turns"}.data(), &inputs, 1, Names{"y"}.data(), 1, &output));
    };
    std::atomic<int> stage = 0;
    std::string result;
    std::thread runner([&] {
      stage = 1;
      result = run_once();
      stage = 2;
    });
    while (stage == 0) std::this_thread::yield();
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
    api().ReleaseSession(session);
    const bool was_running = stage == 1;
    runner.join();
    const Ort::Value y(std::exchange(output, nullptr));
    EXPECT_THAT(run_once(), fails(ORT_INVALID_ARGUMENT, "OrtSession was already released"));
    if (result != "0") {
      ASSERT_THAT(result, fails(ORT_INVALID_ARGUMENT, "already released"));
      continue;
    }
    EXPECT_THAT(elements<int64_t>(y), ElementsAre(turns));
    if (was_running) return;
  }
}

TEST(Lifetime, ResultsOutliveTheSession) {
  std::optional<Ort::Session> session = load("affine");
  const Ort::Value output = run(*session, ones());
  const Ort::Value constant = run(*session, ones(), "weights");
  const Ort::TypeInfo type = session->GetOutputTypeInfo(1);
  const Ort::ModelMetadata metadata = session->GetModelMetadata();
  session.reset();
  churn();
  EXPECT_EQ(elements(output), kAffineOfOnes);
  EXPECT_THAT(elements(constant), ElementsAre(1, 2, 3));
  EXPECT_THAT(type.GetTensorTypeAndShapeInfo().GetShape(), ElementsAre(3));
  EXPECT_EQ(metadata.GetVersion(), 7);
}

TEST(Lifetime, ElementOutlivesItsSequenceWhichOutlivesItsSources) {
  Ort::Value sequence = Ort::Value::CreateSequence(list(ones(), tensor({1}, {5})));
  churn();
  const Ort::Value element = sequence.GetValue(1, Ort::AllocatorWithDefaultOptions());
  sequence = Ort::Value(nullptr);
  churn();
  EXPECT_THAT(elements(element), ElementsAre(5));
}

TEST(Lifetime, BoundValuesAndModelBytesReleasedEarly) {
  auto bytes = std::make_unique<std::string>(file_bytes(model_path("affine")));
  Ort::Session session(quiet_env(), bytes->data(), bytes->size(), {});
  bytes.reset();
  Ort::IoBinding binding(session);
  binding.BindInput("x", ones());
  binding.BindOutput("y", ones());
  churn();
  session.Run({}, binding);
  EXPECT_EQ(elements(binding.GetOutputValues().at(0)), kAffineOfOnes);
}

TEST(Lifetime, BindingOutlivesItsSession) {
  std::optional<Ort::Session> session = load("affine");
  Ort::IoBinding binding(*session);
  binding.BindInput("x", ones());
  binding.BindOutput("y", cpu());
  session->Run({}, binding);
  session.reset();
  churn();
  binding.BindInput("x", ones());
  binding.SynchronizeOutputs();
  EXPECT_EQ(elements(binding.GetOutputValues().at(0)), kAffineOfOnes);
}

TEST(Lifetime, SessionAllocatorReleasedBeforeItsTensors) {
  const Ort::Value value = tensor({2}, {4, 5}, Ort::Allocator(load("affine"), cpu()));
  churn();
  EXPECT_THAT(elements(value), ElementsAre(4, 5));
}

TEST(Lifetime, MemoryInfoOutlivesItsValue) {
  const Ort::ConstMemoryInfo info = ones().GetTensorMemoryInfo();
  churn();
  EXPECT_EQ(info.GetAllocatorName(), "Cpu");
}

TEST(Lifetime, PointerFreedThroughTheWrongAllocator) {
  Ort::AllocatorWithDefaultOptions allocator;
  Ort::Allocator of_session(load("affine"), cpu());
  void* memory = of_session.Alloc(100);
  allocator.Free(memory);
  EXPECT_FAILS(of_session.Free(memory), ORT_INVALID_ARGUMENT, "already freed");
  CountingAllocator own;
  memory = own.Alloc(&own, 100);
  EXPECT_FAILS(allocator.Free(memory), ORT_INVALID_ARGUMENT, "not from this allocator");
  own.Free(&own, memory);
}

TEST(Lifetime, ValuePassedToAnAllocator) {
  Log log;
  const Ort::Env env = log.env();
  const Ort::Value value = ones();
  OrtAllocator* allocator = Ort::AllocatorWithDefaultOptions();
  OrtValue* handle = value;
  EXPECT_THAT(outcome(api().AllocatorFree(allocator, handle)), fails(ORT_INVALID_ARGUMENT, "found a handle"));
  allocator->Free(allocator, handle);
  EXPECT_THAT(log.lines, ElementsAre(HasSubstr("found a handle")));
  EXPECT_THAT(elements(value), ElementsAre(1, 1, 1));
}

TEST(Lifetime, SecondReleaseIsReportedAndHarmsNoOtherValue) {
  Log log;
  const Ort::Env env = log.env();
  OrtValue* stale = ones().release();
  api().ReleaseValue(stale);
  const Ort::Value successor = tensor({1}, {8});
  api().ReleaseValue(stale);
  EXPECT_THAT(log.lines, ElementsAre("env: ReleaseValue: the OrtValue was already released"));
  EXPECT_THAT(elements(successor), ElementsAre(8));
}

TEST(Lifetime, ReleasingAViewOrTheDefaultAllocatorDoesNothing) {
  const Ort::Env env = quiet_env();
  const Ort::Value value = ones();
  OrtTypeInfo* info = value.GetTypeInfo().release();
  const OrtTensorTypeAndShapeInfo* view = Ort::ConstTypeInfo(info).GetTensorTypeAndShapeInfo();
  api().ReleaseTensorTypeAndShapeInfo(const_cast<OrtTensorTypeAndShapeInfo*>(view));
  for (int i = 0; i < 3; ++i) api().ReleaseTypeInfo(info);
  api().ReleaseMemoryInfo(const_cast<OrtMemoryInfo*>(static_cast<const OrtMemoryInfo*>(value.GetTensorMemoryInfo())));
  api().ReleaseAllocator(Ort::AllocatorWithDefaultOptions());
  EXPECT_THAT(Ort::ConstTensorTypeAndShapeInfo(view).GetShape(), ElementsAre(1, 3));
  EXPECT_EQ(ones().GetTensorMemoryInfo().GetAllocatorName(), "Cpu");
}

TEST(Lifetime, NullMovedFromAndWrongTypeHandles) {
  Ort::Session session = load("sequence");
  const auto view = session.GetInputTypeInfo(0).GetTensorTypeAndShapeInfo();
  EXPECT_FAILS(view.GetShape(), ORT_INVALID_ARGUMENT, "expected an OrtTensorTypeAndShapeInfo, found NULL");
  const Ort::Session moved = std::move(session);
  // NOLINTNEXTLINE(bugprone-use-after-move)
  EXPECT_FAILS(session.GetInputCount(), ORT_INVALID_ARGUMENT, "expected an OrtSession, found NULL");
  const Ort::ConstValue wrong(reinterpret_cast<const OrtValue*>(static_cast<const OrtSession*>(moved)));
  EXPECT_FAILS(wrong.IsTensor(), ORT_INVALID_ARGUMENT, "expected an OrtValue, found an OrtSession");
  const Ort::ConstValue foreign(reinterpret_cast<const OrtValue*>(&moved));
  EXPECT_FAILS(foreign.IsTensor(), ORT_INVALID_ARGUMENT, "did not make");
}

TEST(Lifetime, MessageReadSoonAfterItsStatusIsReleased) {
  const std::string text(100, 'm');
  OrtStatus* status = api().CreateStatus(ORT_FAIL, text.c_str());
  const char* message = api().GetErrorMessage(status);
  api().ReleaseStatus(status);
  for (int i = 0; i < 63; ++i) api().ReleaseStatus(api().CreateStatus(ORT_FAIL, std::string(100, 'x').c_str()));
  EXPECT_EQ(message, text);
  EXPECT_THAT(api().GetErrorMessage(status), HasSubstr("already released"));
}

}  // namespace
