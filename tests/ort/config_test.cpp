// Config entries and the environment: an option works, or says that it does not.
#include <set>
#include <thread>

#include "client.h"
#include "support/temporary_folder.h"

namespace {

using ferrule::testing::TemporaryFolder;
using testing::IsEmpty;

constexpr const char* kDataFile = "session.optimized_model_external_initializers_file_name";
constexpr const char* kDataThreshold = "session.optimized_model_external_initializers_min_size_in_bytes";

TEST(Config, EntriesThatWouldChangeResultsOrFilesGiveAWarning) {
  Log log;
  const Ort::Env env = log.env();
  Ort::SessionOptions options;
  options.SetLogId("mine").AddConfigEntry("session.intra_op.allow_spinning", "1").AddConfigEntry("my.own", "1");
  load("affine", options.AddConfigEntry("session.disable_quant_qdq", "0").Clone());
  EXPECT_THAT(log.lines, IsEmpty());
  for (const std::string key : {"optimization.enable_gelu_approximation", "ferrule.memory_limt",
                                "session.collect_node_memory_stats_to_file", "session.of_a_later_release"}) {
    log.lines.clear();
    load("affine", options.Clone().AddConfigEntry(key.c_str(), "1").Clone());
    EXPECT_THAT(log.lines, ElementsAre("mine: the config entry " + key + "=1 has no effect in ferrule"));
  }
  options.AddConfigEntry("session.gqa_value_layout", "BNHS");
  EXPECT_FAILS(load("affine", options), ORT_NOT_IMPLEMENTED, "session.gqa_value_layout");
}

TEST(Config, NothingIsSavedAsOrtFormat) {
  const TemporaryFolder folder;
  Ort::SessionOptions options;
  options.SetOptimizedModelFilePath((folder / "model.ORT").c_str());
  EXPECT_FAILS(load("affine", options), ORT_NOT_IMPLEMENTED, ".ort format");
  options.SetOptimizedModelFilePath((folder / "model.onnx").c_str()).AddConfigEntry("session.save_model_format", "ORT");
  EXPECT_FAILS(load("affine", options), ORT_NOT_IMPLEMENTED, ".ort format");
  EXPECT_TRUE(std::filesystem::is_empty(folder.path()));
}

TEST(Config, WeightsAreSavedInTheNamedFile) {
  const TemporaryFolder folder;
  const std::string path = folder / "model.onnx";
  Ort::SessionOptions options;
  options.SetOptimizedModelFilePath(path.c_str());
  for (const char* name : {"../weights", "/weights", "model.onnx"}) {
    options.AddConfigEntry(kDataFile, name);
    EXPECT_FAILS(load("affine", options), ORT_INVALID_ARGUMENT, "inside its folder");
  }
  EXPECT_TRUE(std::filesystem::is_empty(folder.path()));
  EXPECT_FAILS(options.AddConfigEntry(kDataThreshold, "-1"), ORT_INVALID_ARGUMENT, "number of bytes");

  load("affine", options.AddConfigEntry(kDataFile, "weights").AddConfigEntry(kDataThreshold, "12").Clone());
  const Floats weights{1, 2, 3};
  EXPECT_EQ(file_bytes(folder / "weights"), std::string(reinterpret_cast<const char*>(weights.data()), 12));
  Ort::Session session(quiet_env(), path.c_str(), {});
  EXPECT_EQ(elements(run(session, ones())), kAffineOfOnes);
}

TEST(Config, AnExternalInitializerMustBeInTheModel) {
  Ort::SessionOptions options;
  options.AddInitializer("for another model", ones());
  options.AddExternalInitializers({"w"}, list(tensor({3}, {7, 8, 9})));
  Ort::Session session = load("affine", options);
  EXPECT_THAT(elements(run(session, ones())), ElementsAre(17, 18, 19));
  options.AddExternalInitializers({"W"}, list(ones()));
  EXPECT_FAILS(load("affine", options), ORT_INVALID_ARGUMENT, "no initializer named 'W'");
}

TEST(Config, TakesWhatOnnxRuntimeTakes) {
  Ort::SessionOptions options;
  options.SetIntraOpNumThreads(-1).SetLogSeverityLevel(5).SetEpSelectionPolicy(
      OrtExecutionProviderDevicePolicy_PREFER_GPU);
  Ort::ThrowOnError(api().AddFreeDimensionOverrideByName(options, "batch", -1));
  Ort::Session session = load("affine", options);
  EXPECT_EQ(elements(run(session, tensor({2, 3}, {}))), Floats(6, 10));
}

TEST(Config, TheEnginesWarningsGoToTheSessionsLog) {
  Log log;
  Ort::SessionOptions options;
  Ort::ThrowOnError(
      api().SetUserLoggingFunction(options.SetLogSeverityLevel(ORT_LOGGING_LEVEL_WARNING), Log::write, &log));
  load("odd_attribute", options);
  EXPECT_THAT(log.lines, ElementsAre(HasSubstr("colour")));
}

float square_of(Ort::Session session, float x) {
  return elements(run(session, tensor({1, 1}, {x}))).at(0);
}

TEST(Config, SubnormalsCanBeZero) {
  EXPECT_GT(square_of(load("square"), 1e-20F), 0);
  EXPECT_EQ(square_of(load("square", Ort::SessionOptions().AddConfigEntry("session.set_denormal_as_zero", "1").Clone()),
                      1e-20F),
            0);
  const Ort::Env env(Ort::ThreadingOptions().SetGlobalDenormalAsZero());
  EXPECT_EQ(square_of(load("square", Ort::SessionOptions().DisablePerSessionThreads().Clone()), 1e-20F), 0);
  EXPECT_GT(square_of(load("square"), 1e-20F), 0);
}

// The limit leaves no room for the result, so only a run that writes straight into the caller's tensor succeeds.
TEST(Config, ARunWritesInPlaceWhereItOrItsSessionAsks) {
  Ort::SessionOptions options;
  EXPECT_FAILS(options.AddConfigEntry("ferrule.write_in_place", "yes"), ORT_INVALID_ARGUMENT, "0 or 1");
  options.AddConfigEntry("ferrule.memory_limit", "200000");
  Ort::Session careful = load("negate", options);
  Ort::Session direct = load("negate", options.AddConfigEntry("ferrule.write_in_place", "1").Clone());
  const Ort::Value x = tensor({500, 500}, {3});
  const auto negate = [&](Ort::Session& session, const char* entry) {
    Ort::RunOptions run_options;
    if (entry != nullptr) run_options.AddConfigEntry("ferrule.write_in_place", entry);
    Ort::Value y = tensor({500, 500}, {});
    session.Run(run_options, Names{"x"}.data(), &x, 1, Names{"y"}.data(), &y, 1);
    return y.At<float>({0, 0});
  };
  EXPECT_EQ(negate(direct, nullptr), -3);
  EXPECT_EQ(negate(careful, "1"), -3);
  EXPECT_FAILS(negate(careful, nullptr), ORT_FAIL, "memory limit");
  EXPECT_FAILS(negate(direct, "0"), ORT_FAIL, "memory limit");
}

TEST(Config, AnOutputThatIsBoundToAnInputIsRightWhenWrittenInPlace) {
  Ort::Session session = load("square", Ort::SessionOptions().AddConfigEntry("ferrule.write_in_place", "1").Clone());
  const Ort::Value state = tensor({2, 2}, {1, 2, 3, 4});
  Ort::IoBinding binding(session);
  binding.BindInput("x", state);
  binding.BindOutput("y", state);
  session.Run({}, binding);
  EXPECT_THAT(elements(state), ElementsAre(7, 10, 15, 22));
}

TEST(KeyValues, HoldEntries) {
  Ort::KeyValuePairs pairs;
  pairs.Add("a", "1");
  pairs.Add("b", "2");
  EXPECT_EQ(pairs.GetKeyValuePairs().size(), 2);
  pairs.Add("a", "3");
  pairs.Remove("b");
  EXPECT_STREQ(pairs.GetValue("a"), "3");
  EXPECT_EQ(pairs.GetValue("b"), nullptr);
  EXPECT_THAT(pairs.GetKeyValuePairs(), ElementsAre(testing::Pair("a", "3")));

  OrtKeyValuePairs* entries = nullptr;
  Ort::ThrowOnError(api().GetSessionOptionsConfigEntries(Ort::SessionOptions().AddConfigEntry("k", "v"), &entries));
  EXPECT_THAT(Ort::KeyValuePairs(entries).GetKeyValuePairs(), ElementsAre(testing::Pair("k", "v")));
  EXPECT_THAT(Ort::AllocatorWithDefaultOptions().GetStats().GetKeyValuePairs(), IsEmpty());
}

std::set<std::string> thread_ids() {
  std::set<std::string> ids;
  for (const auto& task : std::filesystem::directory_iterator("/proc/self/task")) ids.insert(task.path());
  return ids;
}

TEST(Env, SessionsShareItsThreads) {
  const Ort::Env env(Ort::ThreadingOptions().SetGlobalIntraOpNumThreads(4));
  // ThreadSanitizer starts a thread of its own with the first other one.
  std::thread([] {}).join();
  const std::set<std::string> before = thread_ids();
  std::vector<Ort::Session> sessions;
  for (int i = 0; i < 3; ++i) {
    sessions.push_back(
        load("square", Ort::SessionOptions().SetIntraOpNumThreads(8).DisablePerSessionThreads().Clone()));
    run(sessions.back(), tensor({400, 400}, {}));
  }
  EXPECT_EQ(std::ranges::count_if(thread_ids(), [&](const std::string& id) { return !before.contains(id); }), 3);
}

TEST(Env, IsOneObjectUntilItsLastRelease) {
  Log first;
  Log second;
  OrtEnv* stale = nullptr;
  {
    Ort::Env env = first.env(ORT_LOGGING_LEVEL_INFO);
    const Ort::Env again = second.env(ORT_LOGGING_LEVEL_INFO);
    stale = env;
    EXPECT_EQ(static_cast<OrtEnv*>(again), stale);
    api().ReleaseEnv(env.release());
    const Ort::Session session(again, model_path("affine").c_str(), {});
    EXPECT_EQ(first.lines.size(), 1);
    const Ort::Env late(Ort::ThreadingOptions().SetGlobalIntraOpNumThreads(3));
    EXPECT_THAT(first.lines.back(), HasSubstr("the environment exists already"));
  }
  EXPECT_THAT(second.lines, IsEmpty());
  const Ort::Env next = second.env(ORT_LOGGING_LEVEL_INFO);
  EXPECT_THAT(outcome(api().DisableTelemetryEvents(stale)), fails(ORT_INVALID_ARGUMENT, "already released"));
  load("affine");
  EXPECT_EQ(second.lines.size(), 1);
}

}  // namespace
