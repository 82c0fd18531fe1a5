// The table as a whole: versions, slots that are not implemented, and providers.
#include <cpu_provider_factory.h>

#include <array>
#include <cstddef>
#include <tuple>
#include <type_traits>

#include "client.h"
#include "ort/api.h"

namespace {

namespace ours = ferrule::ort;

// Calls a slot with nulls and zeros. For one that has no status, the outcome is what it logs.
template <class Result, class... Parameters>
std::string call_with_zeros(Result (*slot)(Parameters...), Log& log) {
  log.lines.clear();
  if constexpr (std::is_same_v<Result, ours::OrtStatus*> || std::is_same_v<Result, OrtStatus*>) {
    return outcome(reinterpret_cast<OrtStatus*>(slot(Parameters{}...)));
  } else {
    slot(Parameters{}...);
    return log.lines.empty() ? "" : "9 " + log.lines[0];
  }
}

TEST(Table, EverySlotTakesNullsAndSaysWhatIsMissing) {
  Log log;
  const Ort::Env env = log.env(ORT_LOGGING_LEVEL_VERBOSE);
  const auto& table = reinterpret_cast<const ours::OrtApi&>(api());
  const auto check = [](const std::string& how, const std::string& name, const std::string& found) {
    if (how == "Absent") {
      EXPECT_THAT(found, fails(ORT_NOT_IMPLEMENTED, name + ": not implemented"));
    } else if (how == "Provider") {
      EXPECT_THAT(found, fails(ORT_FAIL, "execution provider is not enabled in this build")) << name;
    } else {
      EXPECT_THAT(found, testing::Not(HasSubstr("not implemented"))) << name;
    }
  };
#define SLOT(how, result, name, parameters) check(#how, #name, call_with_zeros(table.name, log));
#include "ort/slots.inc"
}

TEST(Table, NewerClientsGetATableWithSpareSlots) {
  const OrtApiBase* base = OrtGetApiBase();
  EXPECT_EQ(base->GetApi(0), nullptr);
  for (const uint32_t version : {1, 17, 32, 99}) EXPECT_EQ(base->GetApi(version), &api());
  EXPECT_STREQ(base->GetVersionString(), "1.32.0");
  EXPECT_THAT(api().GetBuildInfoString(), testing::StartsWith("ferrule "));
  const auto* slots = reinterpret_cast<OrtStatus* (*const*)()>(&api());
  for (const size_t index : {428, 1000}) EXPECT_THAT(outcome(slots[index]()), fails(ORT_NOT_IMPLEMENTED, "newer"));
}

TEST(Table, OtherTablesAreWholeAndSayWhatIsMissing) {
  Log log;
  const Ort::Env env = log.env(ORT_LOGGING_LEVEL_VERBOSE);
  const auto check = [&](const std::string& name, auto slot) {
    EXPECT_THAT(call_with_zeros(slot, log), fails(ORT_NOT_IMPLEMENTED, name + ": not implemented"));
  };
  const auto tables =
      std::tuple(api().GetCompileApi(), api().GetModelEditorApi(), api().GetInteropApi(), api().GetEpApi());
#undef SLOT
#define TABLE(type)                                    \
  {                                                    \
    const type* table = std::get<const type*>(tables); \
    size_t count = 0;
#define SLOT(result, name, parameters)                                                        \
  EXPECT_EQ(offsetof(std::remove_pointer_t<decltype(table)>, name), count++ * sizeof(void*)); \
  check(#name, table->name);
#define END_TABLE(type)                           \
  EXPECT_EQ(count * sizeof(void*), sizeof(type)); \
  }
#include "ort/other_tables.inc"

  const auto* newest = reinterpret_cast<const ours::OrtApi&>(api()).GetModelPackageApi();
  for (const void* table : {static_cast<const void*>(newest), static_cast<const void*>(api().GetEpApi())}) {
    EXPECT_THAT(outcome(static_cast<OrtStatus* (*const*)()>(table)[200]()), fails(ORT_NOT_IMPLEMENTED, "newer"));
  }
  EXPECT_FAILS(Ort::ModelCompilationOptions(env, Ort::SessionOptions()), ORT_NOT_IMPLEMENTED, "CreateModelCompilation");
  // Clients learn from null that there is no training, as in ONNX Runtime's usual build.
  EXPECT_EQ(api().GetTrainingApi(ORT_API_VERSION), nullptr);
}

// A pointer that no call would give.
template <class T>
T* unwritten() {
  static char place = 0;
  return reinterpret_cast<T*>(&place);
}

TEST(Table, ACallThatFailsClearsItsResults) {
  const Ort::Env env = quiet_env();
  auto* domain = unwritten<OrtCustomOpDomain>();
  EXPECT_NE(outcome(api().CreateCustomOpDomain("", &domain)), "0");
  EXPECT_EQ(domain, nullptr);
  auto* cuda = unwritten<OrtCUDAProviderOptionsV2>();
  EXPECT_NE(outcome(api().CreateCUDAProviderOptions(&cuda)), "0");
  EXPECT_EQ(cuda, nullptr);
  auto* graph = unwritten<OrtGraph>();
  EXPECT_NE(outcome(api().GetModelEditorApi()->CreateGraph(&graph)), "0");
  EXPECT_EQ(graph, nullptr);

  // This slot has no status.
  const auto* keys = unwritten<const char* const>();
  const auto* values = keys;
  size_t count = 9;
  api().GetKeyValuePairs(nullptr, &keys, &values, &count);
  EXPECT_TRUE(keys == nullptr && values == nullptr && count == 0);

  std::array<const OrtNode*, 3> nodes{};
  nodes.fill(unwritten<OrtNode>());
  EXPECT_NE(outcome(api().Graph_GetNodes(nullptr, nodes.data(), 2)), "0");
  EXPECT_THAT(nodes, ElementsAre(nullptr, nullptr, unwritten<OrtNode>()));
}

TEST(Table, ACallThatFailsKeepsWhatItOnlyReads) {
  int32_t index = 7;
  EXPECT_NE(outcome(api().UseBlockSparseIndices(nullptr, nullptr, 0, &index)), "0");
  EXPECT_EQ(index, 7);
  float past_the_end = 7;
  size_t count = 0;
  EXPECT_NE(outcome(api().KernelInfoGetAttributeArray_float(nullptr, "", &past_the_end, &count)), "0");
  EXPECT_EQ(past_the_end, 7);
  char text = 0;
  count = 1;
  EXPECT_NE(outcome(api().GetSessionConfigEntry(Ort::SessionOptions().AddConfigEntry("k", "abc"), "k", &text, &count)),
            "0");
  EXPECT_EQ(count, 4);
}

TEST(Providers, AProgramFallsBackToTheCpu) {
  Ort::SessionOptions options;
  EXPECT_THAT(Ort::GetAvailableProviders(), ElementsAre("CPUExecutionProvider"));
  EXPECT_FAILS(options.AppendExecutionProvider_CUDA({}), ORT_FAIL, "CUDA execution provider is not enabled");
  EXPECT_FAILS(options.AppendExecutionProvider_TensorRT({}), ORT_FAIL, "TensorRT execution provider is not enabled");
  EXPECT_FAILS(options.AppendExecutionProvider("XNNPACK"), ORT_INVALID_ARGUMENT, "not supported in this build");
  EXPECT_THAT(outcome(OrtSessionOptionsAppendExecutionProvider_CUDA(options, 0)), fails(ORT_FAIL, "not enabled"));
  EXPECT_EQ(outcome(OrtSessionOptionsAppendExecutionProvider_CPU(options, 1)), "0");
  Ort::Session session = load("affine", options);
  EXPECT_EQ(elements(run(session, ones())), kAffineOfOnes);
}

}  // namespace
