// Run, IoBinding and RunAsync.
#include <array>
#include <cstring>
#include <future>
#include <limits>

#include "client.h"

namespace {

Ort::Value run_with(Ort::Session& session, const Names& names, const std::vector<Ort::Value>& inputs) {
  return std::move(session.Run({}, names.data(), inputs.data(), names.size(), Names{"y"}.data(), 1).at(0));
}

void run_into(Ort::Session& session, const Ort::Value& x, Ort::Value& y) {
  session.Run({}, Names{"x"}.data(), &x, 1, Names{"y"}.data(), &y, 1);
}

TEST(Run, FailuresHaveTheCodesAndWordsThatProgramsMatch) {
  Ort::Session session = load("affine");
  EXPECT_FAILS(run(session, tensor({3}, {})), ORT_INVALID_ARGUMENT, "Invalid rank for input: x Got: 1 Expected: 2");
  EXPECT_FAILS(run(session, tensor({1, 4}, {})), ORT_INVALID_ARGUMENT, "Got invalid dimensions for input: x");
  EXPECT_FAILS(run(session, tensor<double>({1, 3}, {})), ORT_INVALID_ARGUMENT, "Unexpected input data type");
  EXPECT_FAILS(run(session, ones(), "q"), ORT_INVALID_ARGUMENT, "Invalid output name: q");
  EXPECT_FAILS(run_with(session, {"q"}, list(ones())), ORT_INVALID_ARGUMENT, "Invalid input name: q");
  EXPECT_FAILS(run(session, Ort::Value(nullptr)), ORT_INVALID_ARGUMENT, "NULL input supplied for input x");
  EXPECT_FAILS(session.Run({}, nullptr, nullptr, 0, nullptr, 0), ORT_INVALID_ARGUMENT, "At least one output");
  Ort::Session add = load("add");
  EXPECT_FAILS(run(add, tensor({2}, {})), ORT_RUNTIME_EXCEPTION, "Missing Input: b");
  EXPECT_FAILS(run_with(add, {"a", "b"}, list(tensor({2}, {}), tensor({3}, {}))), ORT_RUNTIME_EXCEPTION, "Add");
}

TEST(Run, AcceptsWhatOnnxRuntimeAccepts) {
  Ort::Session scalar = load("scalar");
  EXPECT_THAT(elements<int64_t>(run(scalar, tensor<int64_t>({1}, {16000}))), ElementsAre(-16000));
  Ort::Session add = load("add");
  EXPECT_THAT(elements(run_with(add, {"b", "a"}, list(tensor({1}, {2}), tensor({1}, {3})))), ElementsAre(5));
  Ort::Session session = load("affine");
  EXPECT_THAT(run(session, tensor({0, 3}, {})).GetTensorTypeAndShapeInfo().GetShape(), ElementsAre(0, 3));
  EXPECT_THAT(elements(run_with(session, {"x", "bias"}, list(ones(), tensor({1}, {0})))), ElementsAre(1, 2, 3));
  const Ort::Value x = ones();
  for (const Ort::Value& y : session.Run({}, Names{"x"}.data(), &x, 1, Names{"y", "y"}.data(), 2)) {
    EXPECT_EQ(elements(y), kAffineOfOnes);
  }
}

TEST(Run, AnAdapterOutlivesItsHandleAndItsBytes) {
  Ort::Session session = load("affine");
  const std::string path = model_path("bias") + "_adapter";
  Ort::RunOptions from_file;
  from_file.AddActiveLoraAdapter(Ort::LoraAdapter::CreateLoraAdapter(path, nullptr));
  Ort::RunOptions from_bytes;
  {
    const std::string bytes = file_bytes(path);
    from_bytes.AddActiveLoraAdapter(Ort::LoraAdapter::CreateLoraAdapterFromArray(bytes.data(), bytes.size(), nullptr));
  }
  for (const Ort::RunOptions* options : {&from_file, &from_bytes})
    EXPECT_THAT(elements(run(session, ones(), "y", *options)), ElementsAre(101, 102, 103));
  EXPECT_EQ(elements(run(session, ones())), kAffineOfOnes);
  EXPECT_FAILS(Ort::LoraAdapter::CreateLoraAdapter(model_path("affine"), nullptr), ORT_FAIL, "not a LoRA adapter");
}

TEST(Run, ReadsTheCallersBufferEachTime) {
  Ort::Session session = load("affine");
  Floats buffer{1, 1, 1};
  const Ort::Value x = Ort::Value::CreateTensor(cpu(), buffer.data(), 3, Sizes{1, 3}.data(), 2);
  EXPECT_EQ(elements(run(session, x)), kAffineOfOnes);
  buffer[2] = 2;
  EXPECT_THAT(elements(run(session, x)), ElementsAre(11, 12, 16));
}

TEST(Run, WritesAPreallocatedOutput) {
  Ort::Session session = load("affine");
  Ort::Value state = ones();
  run_into(session, state, state);
  EXPECT_EQ(elements(state), kAffineOfOnes);
  Ort::Value small = tensor({1, 2}, {4, 5});
  EXPECT_FAILS(run_into(session, ones(), small), ORT_RUNTIME_EXCEPTION, "y");
  EXPECT_THAT(elements(small), ElementsAre(4, 5));
}

TEST(Run, TakesMisalignedBuffers) {
  Ort::Session session = load("affine");
  alignas(float) std::array<char, 13> bytes{};
  Floats values{1, 1, 1};
  std::memcpy(&bytes[1], values.data(), 12);
  Ort::Value state =
      Ort::Value::CreateTensor(cpu(), &bytes[1], 12, Sizes{1, 3}.data(), 2, ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT);
  run_into(session, state, state);
  std::memcpy(values.data(), &bytes[1], 12);
  EXPECT_EQ(values, kAffineOfOnes);
  Ort::Session wider = load("add");
  const auto inputs = list(tensor({3}, {}), tensor({3}, {}));
  EXPECT_FAILS(wider.Run({}, Names{"a", "b"}.data(), inputs.data(), 2, Names{"y"}.data(), &state, 1),
               ORT_RUNTIME_EXCEPTION, "the output y");
}

TEST(Run, APackedOutputThatDoesNotFitLeavesTheOthersUnchanged) {
  Ort::Session session = load("narrow");
  const Ort::AllocatorWithDefaultOptions allocator;
  const Ort::Value x = Ort::Value::CreateTensor(allocator, Sizes{2}.data(), 1, ONNX_TENSOR_ELEMENT_DATA_TYPE_INT4);
  auto outputs = list(tensor<int32_t>({2}, {7, 8}),
                      Ort::Value::CreateTensor(allocator, Sizes{3}.data(), 1, ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT2));
  EXPECT_FAILS(session.Run({}, Names{"x"}.data(), &x, 1, Names{"wide", "low"}.data(), outputs.data(), 2),
               ORT_RUNTIME_EXCEPTION, "the output low does not fit");
  EXPECT_THAT(elements<int32_t>(outputs[0]), ElementsAre(7, 8));
}

TEST(Run, TerminateStopsALoopUntilItIsUnset) {
  Ort::Session session = load("count");
  Ort::RunOptions options;
  const Ort::Value endless = tensor<int64_t>({}, {std::numeric_limits<int64_t>::max()});
  auto result =
      std::async(std::launch::async, [&] { return outcome_of([&] { run(session, endless, "y", options); }); });
  EXPECT_EQ(result.wait_for(std::chrono::milliseconds(20)), std::future_status::timeout);
  options.SetTerminate();
  EXPECT_THAT(result.get(), fails(ORT_FAIL, "Exiting due to terminate flag being set to true"));
  options.UnsetTerminate();
  EXPECT_THAT(elements<int64_t>(run(session, tensor<int64_t>({}, {3}), "y", options)), ElementsAre(3));
}

TEST(Binding, OutputsBoundToTheCpuFollowTheShape) {
  Ort::Session session = load("affine");
  Ort::IoBinding binding(session);
  EXPECT_FAILS(binding.BindInput("q", ones()), ORT_FAIL, "q");
  const Ort::Value weights = tensor({3}, {});
  binding.BindOutput("y", cpu());
  binding.BindOutput("weights", weights);
  EXPECT_THAT(binding.GetOutputNames(), ElementsAre("y", "weights"));
  binding.BindInput("x", ones());
  session.Run({}, binding);
  const auto first = binding.GetOutputValues();
  binding.BindInput("x", tensor({2, 3}, {}));
  session.Run({}, binding);
  EXPECT_EQ(elements(first.at(0)), kAffineOfOnes);
  EXPECT_EQ(elements(binding.GetOutputValues().at(0)), Floats(6, 10));
  EXPECT_THAT(elements(weights), ElementsAre(1, 2, 3));
  binding.ClearBoundInputs();
  EXPECT_FAILS(session.Run({}, binding), ORT_RUNTIME_EXCEPTION, "Missing Input: x");
  binding.ClearBoundOutputs();
  EXPECT_THAT(binding.GetOutputNames(), testing::IsEmpty());
}

TEST(Binding, ASecondRunWritesIntoTheFirstOnesValue) {
  Ort::Session session = load("affine");
  Ort::IoBinding binding(session);
  binding.BindOutput("y", cpu());
  binding.BindInput("x", ones());
  session.Run({}, binding);
  const auto first = binding.GetOutputValues();
  binding.BindInput("x", tensor({1, 3}, {}));
  session.Run({}, binding);
  EXPECT_EQ(elements(first.at(0)), Floats(3, 10));
  EXPECT_EQ(binding.GetOutputValues().at(0).GetTensorRawData(), first.at(0).GetTensorRawData());
}

TEST(RunAsync, OutlivesItsArgumentsAndReportsFailures) {
  struct Call {
    Ort::Value output{nullptr};
    std::promise<std::string> done;
  };
  std::array<Call, 20> calls;
  {
    Ort::Session session = load("affine");
    for (size_t i = 0; i < calls.size(); ++i) {
      const Ort::Value x = i % 2 == 0 ? ones() : tensor({1}, {});
      const auto finish = [](void* call, OrtValue**, size_t count, OrtStatus* status) {
        static_cast<Call*>(call)->done.set_value(outcome(status) + ", " + std::to_string(count));
      };
      session.RunAsync({}, Names{"x"}.data(), &x, 1, Names{"y"}.data(), &calls[i].output, 1, finish, &calls[i]);
    }
  }
  for (size_t i = 0; i < calls.size(); i += 2) {
    EXPECT_EQ(calls[i].done.get_future().get(), "0, 1");
    EXPECT_EQ(elements(calls[i].output), kAffineOfOnes);
    EXPECT_THAT(calls[i + 1].done.get_future().get(), fails(ORT_INVALID_ARGUMENT, "Invalid rank"));
  }
}

}  // namespace
