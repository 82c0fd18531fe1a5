// The table as a whole: versions, slots that are not implemented, and providers.
#include <cpu_provider_factory.h>

#include <type_traits>

#include "client.h"
#include "ort/api.h"

namespace {

namespace ours = ferrule::ort;

// Calls a slot with nulls and zeros. For one that has no status, the outcome is what it logs.
template <class Result, class... Parameters>
std::string call_with_zeros(Result (*slot)(Parameters...), Log& log) {
  log.lines.clear();
  if constexpr (std::is_same_v<Result, ours::OrtStatus*>) {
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

TEST(Table, OtherTablesAreNull) {
  EXPECT_EQ(api().GetTrainingApi(ORT_API_VERSION), nullptr);
  EXPECT_EQ(api().GetCompileApi(), nullptr);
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
