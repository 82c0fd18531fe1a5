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

void check(const std::string& how, const std::string& name, const std::string& found) {
  if (how == "Absent") {
    EXPECT_THAT(found, fails(ORT_NOT_IMPLEMENTED, name + ": not implemented"));
  } else if (how == "Provider") {
    EXPECT_THAT(found, fails(ORT_FAIL, "execution provider is not enabled in this build")) << name;
  } else {
    EXPECT_THAT(found, testing::Not(HasSubstr("not implemented"))) << name;
  }
}

TEST(Table, EverySlotTakesNullsAndSaysWhatIsMissing) {
  Log log;
  const Ort::Env env = log.env(ORT_LOGGING_LEVEL_VERBOSE);
  const auto& table = reinterpret_cast<const ours::OrtApi&>(api());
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
  const auto& own = reinterpret_cast<const ours::OrtApi&>(api());
  const auto tables = std::tuple(own.GetCompileApi(), own.GetModelEditorApi(), own.GetInteropApi(), own.GetEpApi(),
                                 own.GetModelPackageApi());
#define TABLE(type) \
  {                 \
    const ours::type& table = *std::get<const ours::type*>(tables);
#define END_TABLE(type) }
#include "ort/other_tables.inc"

  for (const void* table :
       {static_cast<const void*>(own.GetModelPackageApi()), static_cast<const void*>(own.GetEpApi())}) {
    EXPECT_THAT(outcome(static_cast<OrtStatus* (*const*)()>(table)[200]()), fails(ORT_NOT_IMPLEMENTED, "newer"));
  }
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
  EXPECT_NE(outcome(api().CreateCustomOpDomain(nullptr, &domain)), "0");
  EXPECT_EQ(domain, nullptr);
  auto* cuda = unwritten<OrtCUDAProviderOptionsV2>();
  EXPECT_NE(outcome(api().CreateCUDAProviderOptions(&cuda)), "0");
  EXPECT_EQ(cuda, nullptr);
  auto* value = unwritten<OrtValueInfo>();
  EXPECT_NE(outcome(api().GetModelEditorApi()->CreateValueInfo("", nullptr, &value)), "0");
  EXPECT_EQ(value, nullptr);

  // This slot has no status.
  const auto* keys = unwritten<const char* const>();
  const auto* values = keys;
  size_t count = 9;
  api().GetKeyValuePairs(nullptr, &keys, &values, &count);
  EXPECT_TRUE(keys == nullptr && values == nullptr && count == 0);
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
