// Providers, through the plug-in in libraries/.
#include <dlfcn.h>

#include <atomic>
#include <thread>

#include "client.h"
#include "support/temporary_folder.h"

namespace {

using Settings = std::unordered_map<std::string, std::string>;

int live_factories() {
  return reinterpret_cast<int (*)()>(dlsym(dlopen(PLUGIN_LIBRARY, RTLD_NOW), "LiveFactories"))();
}

std::string placement(const Ort::Session& session) {
  std::string text;
  for (const auto& part : session.GetEpGraphAssignmentInfo()) {
    text += part.GetEpName().substr(0, 1) + "(";
    for (const auto& node : part.GetNodes()) text += node.GetOperatorType();
    text += ")";
  }
  return text;
}

// The model "split" gives relu(2x + 1) * -(2x + 1).
Ort::Value split_input() {
  return tensor({1, 3}, {1, -2, 3});
}
const Floats kSplitOutput{-9, 0, -49};

class Plugin : public testing::TestWithParam<const char*> {
 protected:
  void SetUp() override {
    env.RegisterExecutionProviderLibrary("test", PLUGIN_LIBRARY);
    device = env.GetEpDevices().back();
  }
  void TearDown() override {
    env = Ort::Env(nullptr);
    EXPECT_EQ(live_factories(), 0);
  }

  static bool compiles() { return GetParam() == std::string("compile"); }
  Ort::SessionOptions options(Settings settings = {}) {
    Ort::SessionOptions made;
    settings["mode"] = GetParam();
    made.AppendExecutionProvider_V2(env, {device}, settings);
    return made;
  }
  Ort::ConstMemoryInfo memory() const { return device.GetMemoryInfo(OrtDeviceMemoryType_DEFAULT); }
  Ort::Value run_on_device(Ort::Session& session, const Ort::Value& input) const {
    Ort::IoBinding binding(session);
    binding.BindInput("x", input);
    binding.BindOutput("y", memory());
    session.Run(Ort::RunOptions(), binding);
    return std::move(binding.GetOutputValues().at(0));
  }
  Floats download(const Ort::Value& value) {
    Ort::Value copy = tensor({1, 3}, {0, 0, 0});
    const OrtValue* from = value;
    OrtValue* to = copy;
    Ort::ThrowOnError(api().CopyTensors(env, &from, &to, nullptr, 1));
    return elements(copy);
  }

  Ort::Env env = quiet_env();
  Ort::ConstEpDevice device;
};

INSTANTIATE_TEST_SUITE_P(Modes, Plugin, testing::Values("compile", "kernels"));

TEST_P(Plugin, SharesAModelWithTheCpu) {
  Ort::Session session = load("split", options());
  // The Neg lies on a path from the Add to the last Mul, so those cannot be one part.
  EXPECT_EQ(placement(session), compiles() ? "T(MulAddRelu)C(Neg)T(Mul)" : "T(Mul)T(Add)T(Relu)C(Neg)T(Mul)");
  EXPECT_EQ(elements(run(session, split_input())), kSplitOutput);
  EXPECT_EQ(elements(run(session, tensor({2, 3}, Floats(6)))), Floats(6, -1));
  EXPECT_THAT(elements(run(session, tensor({0, 3}, {}))), testing::IsEmpty());
  EXPECT_EQ(session.GetMemoryInfoForInputs().at(0).GetAllocatorName(), "TestDevice");
  EXPECT_EQ(session.GetEpDeviceForInputs().at(0), device);
}

TEST_P(Plugin, RunsInsideBranchesAndLoops) {
  Ort::Session session = load("network", options());
  Ort::Session on_cpu = load("network");
  EXPECT_THAT(placement(session), HasSubstr("T(Add)"));
  for (const float sign : {1.0F, -1.0F, 1.0F}) {
    const Ort::Value x = tensor({1, 3}, {sign, 2 * sign, 0});
    EXPECT_THAT(elements(run(session, x)), testing::Pointwise(testing::FloatNear(1e-6F), elements(run(on_cpu, x))));
  }
}

TEST_P(Plugin, AnOverriddenDefaultReachesIt) {
  Ort::Session session = load("affine", options());
  EXPECT_EQ(elements(run(session, ones())), kAffineOfOnes);
  const auto inputs = list(ones(), tensor({1}, {20}));
  const Names names{"x", "bias", "y"};
  EXPECT_THAT(elements(session.Run({}, names.data(), inputs.data(), 2, &names[2], 1).at(0)), ElementsAre(21, 22, 23));
}

TEST_P(Plugin, ValuesStayOnTheDevice) {
  Ort::Session session = load("split", options());
  const Ort::Value first = run_on_device(session, tensor({1, 3}, {0, 0, 0}));
  EXPECT_EQ(first.GetTensorMemoryInfo().GetDeviceType(), OrtMemoryInfoDeviceType_NPU);
  EXPECT_THAT(download(first), ElementsAre(-1, -1, -1));
  EXPECT_THAT(download(run_on_device(session, first)), ElementsAre(0, 0, 0));

  const Sizes shape{1, 3};
  Ort::Value given = Ort::Value::CreateTensor<float>(env.GetSharedAllocator(memory()), shape.data(), 2);
  const Ort::Value x = split_input();
  const Names names{"x", "y"};
  session.Run({}, names.data(), &x, 1, &names[1], &given, 1);
  EXPECT_EQ(download(given), kSplitOutput);
}

TEST_P(Plugin, TheHostNeverReadsItsMemory) {
  Ort::Session session = load("split", options());
  Ort::Value y = run_on_device(session, split_input());
  EXPECT_FAILS(y.At<float>({0, 0}), ORT_INVALID_ARGUMENT, "memory that the CPU can read");
  // These copy it.
  Ort::Session on_cpu = load("negate");
  EXPECT_THAT(elements(run(on_cpu, y)), ElementsAre(9, 0, 49));
  const Ort::Value sequence = Ort::Value::CreateSequence(list(std::move(y)));
  EXPECT_EQ(elements(sequence.GetValue(0, Ort::AllocatorWithDefaultOptions())), kSplitOutput);
  char* name = nullptr;
  EXPECT_THAT(outcome(api().SessionGetInputName(session, 0, env.GetSharedAllocator(memory()), &name)),
              testing::AnyOf("0", HasSubstr("can read")));
  EXPECT_TRUE(name == nullptr || name == std::string("x"));
}

TEST_P(Plugin, ATensorOutlivesItsSessionAndItsLibrary) {
  Ort::Value y{nullptr};
  {
    Ort::Session session = load("split", options());
    y = run_on_device(session, split_input());
  }
  env.UnregisterExecutionProviderLibrary("test");
  EXPECT_EQ(live_factories(), 1);
  EXPECT_EQ(download(y), kSplitOutput);
  y = Ort::Value(nullptr);
  EXPECT_EQ(live_factories(), 0);
}

TEST_P(Plugin, UnregisteringSparesWhatIsInUse) {
  const Ort::SessionOptions chosen = options();
  Ort::Session session = load("split", chosen);
  OrtAllocator* allocator = env.GetSharedAllocator(memory());
  void* buffer = allocator->Alloc(allocator, 8);
  env.UnregisterExecutionProviderLibrary("test");
  EXPECT_EQ(env.GetEpDevices().size(), 1);
  EXPECT_FAILS(options(), ORT_INVALID_ARGUMENT, "OrtEpDevice was already released");
  EXPECT_FAILS(env.UnregisterExecutionProviderLibrary("test"), ORT_FAIL, "was not registered");
  EXPECT_EQ(allocator->Alloc(allocator, 8), nullptr);
  allocator->Free(allocator, buffer);
  EXPECT_EQ(elements(run(session, split_input())), kSplitOutput);
  Ort::Session later = load("split", chosen);
  EXPECT_EQ(elements(run(later, split_input())), kSplitOutput);
}

TEST_P(Plugin, ASessionMayBeReleasedDuringRuns) {
  OrtSession* session = load("split", options()).release();
  std::atomic<int> runs = 0;
  const auto serve = [&] {
    for (const Names names{"x", "y"};; ++runs) {
      const Ort::Value x = split_input();
      const OrtValue* input = x;
      OrtValue* output = nullptr;
      const std::string found = outcome(api().Run(session, nullptr, names.data(), &input, 1, &names[1], 1, &output));
      if (found != "0") {
        EXPECT_THAT(found, HasSubstr("already released"));
        return;
      }
      EXPECT_EQ(elements(Ort::Value(output)), kSplitOutput);
    }
  };
  const std::jthread first(serve);
  const std::jthread second(serve);
  while (runs < 50 && !HasFailure()) std::this_thread::yield();
  env.UnregisterExecutionProviderLibrary("test");
  api().ReleaseSession(session);
}

TEST_P(Plugin, AFailureNamesTheProvider) {
  for (const char* stage : {"start", "choose", "compile"})
    EXPECT_FAILS(load("split", options({{"fail", stage}})), ORT_EP_FAIL, "TestExecutionProvider failed to");
  Ort::Session session = load("split", options({{"fail", "run"}}));
  EXPECT_FAILS(run(session, split_input()), ORT_EP_FAIL, "TestExecutionProvider failed to run: told to fail");
  const Names setting{"fail", "never"};
  session.SetEpDynamicOptions(setting.data(), &setting[1], 1);
  EXPECT_EQ(elements(run(session, split_input())), kSplitOutput);
}

TEST_P(Plugin, FallbackCanBeForbidden) {
  Ort::SessionOptions strict = options();
  strict.AddConfigEntry("session.disable_cpu_ep_fallback", "1");
  EXPECT_FAILS(load("split", strict), ORT_FAIL, "no device takes Neg");
  Ort::Session session = load("affine", strict);
  EXPECT_EQ(elements(run(session, ones())), kAffineOfOnes);
}

TEST_P(Plugin, APolicyOrADelegateChoosesIt) {
  Ort::SessionOptions by_policy;
  by_policy.SetEpSelectionPolicy(OrtExecutionProviderDevicePolicy_PREFER_CPU);
  EXPECT_THAT(placement(load("split", by_policy)), HasSubstr("T(Relu)"));
  Ort::SessionOptions by_delegate;
  by_delegate.SetEpSelectionPolicy([](const OrtEpDevice** devices, size_t count, const OrtKeyValuePairs* model,
                                      const OrtKeyValuePairs*, const OrtEpDevice** chosen, size_t, size_t* chosen_count,
                                      void*) -> OrtStatus* {
    chosen[0] = devices[0];
    *chosen_count = count == 2 && api().GetKeyValue(model, "labels") != nullptr ? 1 : 0;
    return nullptr;
  });
  EXPECT_THAT(placement(load("affine", by_delegate)), HasSubstr("T(Mul)"));
  EXPECT_FAILS(load("split", by_delegate), ORT_FAIL, "did not select anything");
}

TEST_P(Plugin, ARunMayUseTheCallersStream) {
  Ort::Session session = load("split", options());
  Ort::RunOptions settings;
  settings.SetSyncStream(device.CreateSyncStream());
  EXPECT_EQ(elements(run(session, split_input(), "y", settings)), kSplitOutput);
}

TEST_P(Plugin, ACompiledModelIsSavedAndLoaded) {
  const ferrule::testing::TemporaryFolder folder;
  const std::string path = (folder.path() / "compiled.onnx").string();
  Ort::ModelCompilationOptions job(env, options());
  job.SetInputModelPath(model_path("split").c_str()).SetOutputModelPath(path.c_str()).SetEpContextEmbedMode(true);
  job.SetFlags(OrtCompileApiFlags_ERROR_IF_NO_NODES_COMPILED);
  const std::string found = outcome(Ort::CompileModel(env, job).release());
  if (!compiles()) {
    EXPECT_THAT(found, fails(ORT_FAIL, "Unable to compile any nodes"));
    return;
  }
  ASSERT_EQ(found, "0");

  Ort::SessionOptions strict = options();
  strict.AddConfigEntry("session.disable_model_compile", "1");
  EXPECT_FAILS(load("split", strict), ORT_MODEL_REQUIRES_COMPILATION, "TestExecutionProvider");
  Ort::Session session(env, path.c_str(), strict);
  EXPECT_EQ(placement(session), "T(EPContext)C(Neg)T(EPContext)");
  EXPECT_EQ(elements(run(session, split_input())), kSplitOutput);
  EXPECT_THAT(outcome_of([&] { Ort::Session(env, path.c_str(), Ort::SessionOptions()); }), HasSubstr("EPContext"));

  std::string bytes = file_bytes(path);
  bytes[bytes.find("program 1") + 8] = '2';
  EXPECT_FAILS(Ort::Session(env, bytes.data(), bytes.size(), strict), ORT_EP_FAIL,
               "not supported by execution provider");
}

TEST(Plugins, WhatIsNoPluginIsRefused) {
  Ort::Env env = quiet_env();
  EXPECT_FAILS(env.RegisterExecutionProviderLibrary("a", "missing.so"), ORT_FAIL, "missing.so");
  EXPECT_FAILS(env.RegisterExecutionProviderLibrary("a", OPERATOR_LIBRARY), ORT_FAIL, "CreateEpFactories");
  env.RegisterExecutionProviderLibrary("a", PLUGIN_LIBRARY);
  EXPECT_FAILS(env.RegisterExecutionProviderLibrary("a", PLUGIN_LIBRARY), ORT_FAIL, "already registered");
  EXPECT_THAT(env.GetEpDevices().front().EpName(), StrEq("CPUExecutionProvider"));
}

}  // namespace
