// Loading, options, and what a session says of its model.
#include <limits>
#include <nlohmann/json.hpp>

#include "client.h"
#include "support/temporary_folder.h"

namespace {

using ferrule::testing::TemporaryFolder;

TEST(Load, FailuresHaveTheCodesAndWordsThatProgramsMatch) {
  EXPECT_FAILS(load("missing"), ORT_NO_SUCHFILE, "File doesn't exist");
  EXPECT_FAILS(load("garbage"), ORT_INVALID_PROTOBUF, "Protobuf parsing failed");
  EXPECT_FAILS(load("empty"), ORT_FAIL, "graph");
  EXPECT_FAILS(load("opset_too_new"), ORT_FAIL, "support for domain ai.onnx is till opset");
  EXPECT_FAILS(load("ir_too_new"), ORT_FAIL, "Unsupported model IR version: 99, max supported IR version: ");
  EXPECT_FAILS(load("unknown_operator"), ORT_INVALID_GRAPH, "No Op registered for Nope with domain_version of 17");
  EXPECT_FAILS(load("unknown_domain"), ORT_FAIL, "is not a registered function/op");
}

TEST(Load, CanBeCancelled) {
  Ort::SessionOptions options;
  options.SetLoadCancellationFlag(true);
  EXPECT_FAILS(load("affine", options), ORT_MODEL_LOAD_CANCELED, "canceled");
  options.SetLoadCancellationFlag(false);
  EXPECT_EQ(load("affine", options).GetInputCount(), 1);
}

TEST(Describe, InputsAndOutputs) {
  const Ort::Session session = load("affine");
  EXPECT_THAT(session.GetInputNames(), ElementsAre("x"));
  EXPECT_THAT(session.GetOverridableInitializerNames(), ElementsAre("bias"));
  EXPECT_THAT(session.GetOutputNames(), ElementsAre("y", "weights"));
  EXPECT_EQ(session.GetMemoryInfoForInputs().at(0).GetAllocatorName(), "Cpu");
  EXPECT_EQ(session.GetMemoryInfoForOutputs().at(1).GetAllocatorName(), "Cpu");
  EXPECT_FAILS(session.GetInputTypeInfo(1), ORT_FAIL, "out of range");
  const Ort::TypeInfo type = session.GetInputTypeInfo(0);
  EXPECT_EQ(type.GetONNXType(), ONNX_TYPE_TENSOR);
  EXPECT_FAILS(type.GetTensorTypeAndShapeInfo().GetElementCount(), ORT_FAIL, "dynamic");
  const char* denotation = nullptr;
  size_t length = 0;
  Ort::ThrowOnError(api().GetDenotationFromTypeInfo(type, &denotation, &length));
  EXPECT_EQ(std::string(denotation, length), "TENSOR");
}

TEST(Describe, MetadataThroughTheCallersAllocator) {
  CountingAllocator allocator;
  const Ort::ModelMetadata metadata = load("affine").GetModelMetadata();
  EXPECT_STREQ(metadata.GetProducerNameAllocated(&allocator).get(), "the tests");
  EXPECT_STREQ(metadata.GetGraphNameAllocated(&allocator).get(), "affine");
  EXPECT_STREQ(metadata.GetDomainAllocated(&allocator).get(), "org.example");
  EXPECT_STREQ(metadata.GetDescriptionAllocated(&allocator).get(), "y = x * w + bias");
  EXPECT_STREQ(metadata.GetGraphDescriptionAllocated(&allocator).get(), "one layer");
  EXPECT_EQ(metadata.LookupCustomMetadataMapAllocated("none", &allocator), nullptr);
  auto keys = metadata.GetCustomMetadataMapKeysAllocated(&allocator);
  ASSERT_EQ(keys.size(), 2);
  EXPECT_THAT((Names{keys[0].get(), keys[1].get()}), testing::UnorderedElementsAre(StrEq("labels"), StrEq("rate")));
  EXPECT_EQ(allocator.live, 2);
  keys.clear();
  EXPECT_EQ(allocator.live, 0);
  EXPECT_EQ(load("add").GetModelMetadata().GetVersion(), std::numeric_limits<int64_t>::max());
}

TEST(Options, FreeDimensionsCanBeFixed) {
  Ort::SessionOptions by_name;
  Ort::SessionOptions by_denotation;
  Ort::ThrowOnError(api().AddFreeDimensionOverrideByName(by_name, "batch", 4));
  Ort::ThrowOnError(api().AddFreeDimensionOverride(by_denotation, "DATA_BATCH", 5));
  EXPECT_THAT(load("affine", by_name.Clone()).GetInputTypeInfo(0).GetTensorTypeAndShapeInfo().GetShape(),
              ElementsAre(4, 3));
  Ort::Session session = load("affine", by_denotation);
  EXPECT_FAILS(run(session, ones()), ORT_INVALID_ARGUMENT, "Expected: 5");
}

TEST(Options, AnAddedInitializerReplacesTheModels) {
  Ort::SessionOptions options;
  options.AddInitializer("w", tensor({3}, {7, 8, 9}));
  EXPECT_FAILS(options.AddInitializer("w", ones()), ORT_INVALID_ARGUMENT, "already been added");
  Ort::Session session = load("affine", options);
  EXPECT_THAT(elements(run(session, ones())), ElementsAre(17, 18, 19));
}

TEST(Options, HintsAreAccepted) {
  Ort::ThreadingOptions threading;
  threading.SetGlobalIntraOpNumThreads(2).SetGlobalInterOpNumThreads(2).SetGlobalSpinControl(0);
  Ort::Env env(threading.SetGlobalDenormalAsZero());
  env.DisableTelemetryEvents().CreateAndRegisterAllocator(cpu(), Ort::ArenaCfg(0, -1, -1, -1));
  env.CreateAndRegisterAllocator(cpu(), nullptr);
  env.UnregisterAllocator(cpu());
  Ort::SessionOptions options;
  options.DisablePerSessionThreads().DisableMemPattern().DisableCpuMemArena().SetExecutionMode(ORT_PARALLEL);
  options.SetInterOpNumThreads(3).SetDeterministicCompute(true).AddConfigEntry("no.such.key", "on");
  EXPECT_EQ(options.GetConfigEntry("no.such.key"), "on");
  EXPECT_FALSE(options.HasConfigEntry("other"));
  const Ort::PrepackedWeightsContainer container;
  Ort::Session session(env, model_path("affine").c_str(), options, container);
  EXPECT_EQ(elements(run(session, ones())), kAffineOfOnes);
}

TEST(Options, MemoryLimit) {
  Ort::SessionOptions options;
  EXPECT_FAILS(options.AddConfigEntry("ferrule.memory_limit", "1 GB"), ORT_INVALID_ARGUMENT, "number of bytes");
  options.AddConfigEntry("ferrule.memory_limit", "100000");
  EXPECT_FAILS(load("network", options), ORT_FAIL, "memory limit");
  Ort::Session session = load("affine", options);
  EXPECT_FAILS(run(session, tensor({100000, 3}, {})), ORT_FAIL, "memory limit");
  EXPECT_EQ(elements(run(session, ones())), kAffineOfOnes);
}

TEST(Options, TheOptimizedModelLoadsAgain) {
  const TemporaryFolder folder;
  const std::string path = folder / "optimized.onnx";
  Ort::SessionOptions options;
  load("affine", options.SetOptimizedModelFilePath(path.c_str()).Clone());
  EXPECT_THAT(file_bytes(path), testing::Not(HasSubstr("Abs")));
  Ort::Session session(quiet_env(), path.c_str(), {});
  EXPECT_EQ(elements(run(session, ones())), kAffineOfOnes);
}

TEST(Profile, IsAChromeTrace) {
  const TemporaryFolder folder;
  Ort::SessionOptions options;
  options.SetGraphOptimizationLevel(ORT_DISABLE_ALL).EnableProfiling((folder / "trace").c_str());
  Ort::Session session = load("affine", options);
  run(session, ones());
  EXPECT_GT(session.GetProfilingStartTimeNs(), 0);
  const Ort::AllocatorWithDefaultOptions allocator;
  std::vector<std::string> events;
  for (const auto& event : nlohmann::json::parse(file_bytes(session.EndProfilingAllocated(allocator).get()))) {
    EXPECT_EQ(event.at("ph"), "X");
    EXPECT_GE(event.at("ts").get<int64_t>(), 0);
    events.push_back(event.at("cat") == "Node" ? event.at("args").at("op_name") : event.at("name"));
  }
  EXPECT_THAT(events, testing::IsSupersetOf({"session_initialization", "Mul", "Add", "model_run"}));
  EXPECT_STREQ(session.EndProfilingAllocated(allocator).get(), "");
}

TEST(Profile, IsWrittenOnReleaseAndReportsAMissingFolder) {
  const TemporaryFolder folder;
  Ort::SessionOptions options;
  options.EnableProfiling((folder / "trace").c_str());
  load("affine", options);
  EXPECT_FALSE(std::filesystem::is_empty(folder.path()));
  options.EnableProfiling((folder / "missing" / "trace").c_str());
  EXPECT_FAILS(load("affine", options).EndProfilingAllocated(Ort::AllocatorWithDefaultOptions()), ORT_FAIL,
               "No such file or directory");
}

TEST(Logging, LevelsAndIdsOfSessionsAndRunsOverrideTheEnvironments) {
  Log log;
  const Ort::Env env = log.env();
  Ort::Session silent(env, model_path("affine").c_str(), {});
  run(silent, ones());
  EXPECT_THAT(log.lines, testing::IsEmpty());
  Ort::SessionOptions options;
  options.SetLogId("loud").SetLogSeverityLevel(ORT_LOGGING_LEVEL_INFO);
  const Ort::Session loud(env, model_path("affine").c_str(), options);
  Ort::RunOptions verbose;
  verbose.SetRunTag("first").SetRunLogSeverityLevel(ORT_LOGGING_LEVEL_VERBOSE);
  run(silent, ones(), "y", verbose);
  EXPECT_THAT(log.lines, ElementsAre(testing::StartsWith("loud: "), testing::StartsWith("first: ")));

  Log own;
  Ort::ThrowOnError(api().SetUserLoggingFunction(options, Log::write, &own));
  const Ort::Session apart(env, model_path("affine").c_str(), options);
  EXPECT_EQ(own.lines.size(), 1);
  EXPECT_EQ(log.lines.size(), 2);
}

}  // namespace
