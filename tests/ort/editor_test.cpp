// Models that a program builds, changes or compiles, and what it lends to a session.
#include <atomic>
#include <thread>

#include "client.h"

namespace {

Ort::ValueInfo floats(const std::string& name) {
  const Ort::TensorTypeAndShapeInfo shape(ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT, {1, 3});
  return Ort::ValueInfo(name, Ort::TypeInfo::CreateTensorInfo(shape.GetConst()).GetConst());
}

// `output` = `input` * {1, 2, 3}
Ort::Model product(const std::string& input, const std::string& output, bool declares_input) {
  Ort::Graph graph;
  auto inputs = std::vector<Ort::ValueInfo>();
  auto outputs = std::vector<Ort::ValueInfo>();
  inputs.push_back(floats(input));
  outputs.push_back(floats(output));
  if (declares_input) graph.SetInputs(inputs);
  graph.SetOutputs(outputs);
  Ort::Value factors = tensor({3}, {1, 2, 3});
  graph.AddInitializer("factors", factors, false);
  Ort::Node node("Mul", "", "product", {input, "factors"}, {output});
  graph.AddNode(node);
  Ort::Model model({{"", 21}});
  model.AddGraph(graph);
  return model;
}

TEST(Editor, BuildsAModel) {
  Ort::Session session(quiet_env(), product("x", "y", true), Ort::SessionOptions());
  EXPECT_THAT(elements(run(session, ones())), ElementsAre(1, 2, 3));
  EXPECT_THAT(outcome_of([] { Ort::Session(quiet_env(), product("x", "y", false), Ort::SessionOptions()); }),
              HasSubstr("'x'"));
}

TEST(Editor, AddsToAModel) {
  const Ort::SessionOptions options;
  Ort::Session session = Ort::Session::CreateModelEditorSession(quiet_env(), model_path("negate").c_str(), options);
  EXPECT_EQ(session.GetOpset(""), 21);
  EXPECT_FAILS(run(session, ones()), ORT_FAIL, "not initialized");
  session.FinalizeModelEditorSession(product("y", "z", false), options);
  EXPECT_THAT(elements(run(session, ones(), "z")), ElementsAre(-1, -2, -3));
}

TEST(Compile, WritesToBuffersWhoseWeightsLoadFromMemory) {
  const Ort::Env env = quiet_env();
  std::string weights;
  const auto locate = [](void* state, const char*, const OrtValue* value, const OrtExternalInitializerInfo*,
                         OrtExternalInitializerInfo** place) -> OrtStatus* {
    std::string& file = *static_cast<std::string*>(state);
    const size_t size = Ort::ConstValue(value).GetTensorSizeInBytes();
    if (size < 1024) return nullptr;
    *place = Ort::ExternalInitializerInfo("weights", std::ssize(file), size).release();
    file.append(static_cast<const char*>(Ort::ConstValue(value).GetTensorRawData()), size);
    return nullptr;
  };
  Ort::AllocatorWithDefaultOptions allocator;
  void* bytes = nullptr;
  size_t size = 0;
  Ort::ModelCompilationOptions job(env, Ort::SessionOptions());
  job.SetInputModelPath(model_path("network").c_str()).SetOutputModelBuffer(allocator, &bytes, &size);
  job.SetOutputModelGetInitializerLocationFunc(locate, &weights);
  ASSERT_EQ(outcome(Ort::CompileModel(env, job).release()), "0");
  EXPECT_LT(size * 100, weights.size());

  Ort::SessionOptions options;
  options.AddExternalInitializersFromFilesInMemory({"weights"}, {weights.data()}, {weights.size()});
  Ort::Session session(env, bytes, size, options);
  Ort::Session original = load("network");
  EXPECT_EQ(elements(run(session, ones())), elements(run(original, ones())));
  Ort::SessionOptions truncated;
  truncated.AddExternalInitializersFromFilesInMemory({"weights"}, {weights.data()}, {weights.size() - 1});
  EXPECT_THAT(outcome_of([&] { Ort::Session(env, bytes, size, truncated); }), HasSubstr("weights"));
  allocator.Free(bytes);
}

TEST(Lending, ASessionStartsItsThreadsThroughTheProgram) {
  static std::atomic<int> started = 0;
  static std::atomic<int> joined = 0;
  Ort::SessionOptions options;
  options.SetIntraOpNumThreads(3);
  options.SetCustomCreateThreadFn([](void*, OrtThreadWorkerFn work, void* state) {
    ++started;
    return reinterpret_cast<OrtCustomThreadHandle>(new std::thread(work, state));
  });
  options.SetCustomJoinThreadFn([](OrtCustomThreadHandle handle) {
    const std::unique_ptr<std::thread> thread(const_cast<std::thread*>(reinterpret_cast<const std::thread*>(handle)));
    thread->join();
    ++joined;
  });
  {
    Ort::Session session = load("square", options);
    EXPECT_EQ(elements(run(session, tensor({256, 256}, Floats(1 << 16, 1)))), Floats(1 << 16, 256));
  }
  EXPECT_EQ(started, 2);
  EXPECT_EQ(joined, 2);
}

TEST(Lending, OutputsComeFromARegisteredAllocator) {
  CountingAllocator allocator;
  Ort::Env env = quiet_env();
  env.RegisterAllocator(&allocator);
  Ort::SessionOptions options;
  options.AddConfigEntry("session.use_env_allocators", "1");
  Ort::Session session = load("affine", options);
  {
    const Ort::Value y = run(session, ones());
    EXPECT_EQ(allocator.live, 1);
  }
  EXPECT_EQ(allocator.live, 0);
  env.UnregisterAllocator(allocator.info);
}

TEST(Lending, ASessionsAllocatorCounts) {
  const Ort::Session session = load("affine");
  Ort::Allocator allocator(session, cpu());
  const Ort::MemoryAllocation block = allocator.GetAllocation(1024);
  EXPECT_THAT(allocator.GetStats().GetValue("InUse"), StrEq("1024"));
}

}  // namespace
