// Custom operators. tests/providers runs the suite CustomOperators on ONNX Runtime too.
#include <dlfcn.h>

#include "client.h"

namespace {

Ort::SessionOptions with_operators() {
  Ort::SessionOptions options;
  options.RegisterCustomOpsLibrary(OPERATOR_LIBRARY);
  return options;
}

TEST(CustomOperators, EveryKindOfKernelRuns) {
  const Ort::Env env = quiet_env();
  Ort::Session session = load("custom", with_operators());
  // (2x + offsets) + (2x + 10 + offsets) + x * x
  EXPECT_THAT(elements(run(session, tensor({1, 3}, {1, 2, 3}))), ElementsAre(17, 26, 33));
  EXPECT_EQ(elements(run(session, tensor({100, 3}, Floats(300)))).size(), 300);
}

TEST(CustomOperators, LiteOnesTakeStrings) {
  const Ort::Env env = quiet_env();
  Ort::Session session = load("custom_strings", with_operators());
  const Sizes shape{2};
  const Names texts{"ab", ""};
  Ort::Value x = Ort::Value::CreateTensor(Ort::AllocatorWithDefaultOptions(), shape.data(), 1,
                                          ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING);
  x.FillStringTensor(texts.data(), 2);
  EXPECT_EQ(run(session, x).GetStringTensorElement(0), "AB");
}

TEST(CustomOperators, TheirRuleGivesTheOutputsShape) {
  const Ort::Env env = quiet_env();
  const Ort::Session session = load("custom_faulty", with_operators());
  EXPECT_THAT(session.GetOutputTypeInfo(0).GetTensorTypeAndShapeInfo().GetShape(), ElementsAre(2));
}

TEST(CustomOperators, AKernelLogsThroughItsSession) {
  Log log;
  const Ort::Env env = log.env(ORT_LOGGING_LEVEL_INFO);
  Ort::Session session = load("custom", with_operators());
  run(session, ones());
  EXPECT_THAT(log.lines, testing::Contains(HasSubstr("added up")));
}

TEST(CustomFaults, AreErrorsAndTheSessionGoesOn) {
  Ort::Session session = load("custom_faulty", with_operators());
  const Names causes{"the kernel gave up", "the kernel threw",   "threw an exception",
                     "gave no output",     "must be float32[2]", "OrtKernelContext was already released"};
  for (size_t mistake = 1; mistake <= causes.size(); ++mistake) {
    const std::string found = outcome_of([&] { run(session, tensor({2}, {static_cast<float>(mistake), 0})); });
    EXPECT_THAT(found, testing::AllOf(HasSubstr(causes[mistake - 1]), HasSubstr("Faulty")));
    EXPECT_THAT(elements(run(session, tensor({2}, {0, 5}))), ElementsAre(0, 5));
  }
}

TEST(CustomFaults, ALibraryStaysLoadedForItsSessions) {
  Ort::SessionOptions options;
  void* library = nullptr;
  ASSERT_EQ(outcome(api().RegisterCustomOpsLibrary(options, OPERATOR_LIBRARY, &library)), "0");
  Ort::Session session = load("custom", options);
  options = Ort::SessionOptions();
  dlclose(library);
  EXPECT_THAT(elements(run(session, ones())), ElementsAre(17, 19, 17));
}

TEST(CustomFaults, WhatIsMissingIsNamed) {
  Ort::SessionOptions options;
  EXPECT_FAILS(options.RegisterCustomOpsLibrary("missing.so"), ORT_FAIL, "missing.so");
  EXPECT_FAILS(options.RegisterCustomOpsLibrary(PLUGIN_LIBRARY), ORT_FAIL, "RegisterCustomOps");
  EXPECT_FAILS(options.RegisterCustomOpsUsingFunction("Nope"), ORT_FAIL, "Nope");
  EXPECT_THAT(outcome_of([] { load("custom"); }), HasSubstr("Scale"));
  EXPECT_THAT(outcome_of([] { load("custom_wrong_type", with_operators()); }), HasSubstr("input 0 must be float32"));
}

}  // namespace
