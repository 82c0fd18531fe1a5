// ONNX Runtime's CUDA interface, in C. It needs a GPU or the stand-in.
#include "ort/client.h"

namespace {

// The model "split" gives relu(2x + 1) * -(2x + 1).
const Floats kInput{1, -2, 3};
const Floats kOutput{-9, 0, -49};

Floats run_split(Ort::Session& session) {
  Ort::IoBinding binding(session);
  binding.BindInput(session.GetInputNames()[0].c_str(), tensor({1, 3}, kInput));
  binding.BindOutput(session.GetOutputNames()[0].c_str(), cpu());
  session.Run(Ort::RunOptions(), binding);
  return elements(binding.GetOutputValues()[0]);
}

void expect_runs_on_the_gpu(Ort::SessionOptions& options) {
  options.AddConfigEntry("session.disable_cpu_ep_fallback", "1");
  Ort::Session session = load("split", options);
  EXPECT_EQ(session.GetEpGraphAssignmentInfo()[0].GetEpName(), "CUDAExecutionProvider");
  EXPECT_EQ(run_split(session), kOutput);
}

TEST(Cuda, IsAvailable) {
  EXPECT_THAT(Ort::GetAvailableProviders(), ElementsAre("CUDAExecutionProvider", "CPUExecutionProvider"));
  int device = -1;
  Ort::ThrowOnError(api().GetCurrentGpuDeviceId(&device));
  EXPECT_EQ(device, 0);
  EXPECT_FALSE(Ort::Status(api().SetCurrentGpuDeviceId(99)).IsOK());
}

TEST(Cuda, ComesAfterTensorRtFails) {
  Ort::SessionOptions options;
  EXPECT_THROW(options.AppendExecutionProvider_TensorRT({}), Ort::Exception);
  OrtCUDAProviderOptions settings;
  settings.device_id = 99;
  EXPECT_THROW(options.AppendExecutionProvider_CUDA(settings), Ort::Exception);
  options.AppendExecutionProvider_CUDA({});
  expect_runs_on_the_gpu(options);
}

TEST(Cuda, ReadsTheStructsMemoryLimit) {
  OrtCUDAProviderOptions settings;
  settings.gpu_mem_limit = 4;
  Ort::SessionOptions options;
  options.AppendExecutionProvider_CUDA(settings);
  const auto run = [&] { expect_runs_on_the_gpu(options); };
  EXPECT_THAT(run, testing::ThrowsMessage<Ort::Exception>(HasSubstr("gpu_mem_limit, which is 4")));
}

TEST(Cuda, TakesOptionsAsText) {
  Ort::CUDAProviderOptions settings;
  settings.Update({{"use_tf32", "0"}, {"arena_extend_strategy", "kSameAsRequested"}});
  EXPECT_THROW(settings.Update({{"use_tf32", "1"}, {"colour", "red"}}), Ort::Exception);
  EXPECT_THAT(settings.GetCUDAProviderOptionsAsString(), HasSubstr("use_tf32=0"));
  int stream = 0;
  settings.UpdateWithValue("user_compute_stream", &stream);
  EXPECT_EQ(settings.GetOptionByName("user_compute_stream"), &stream);
  settings.UpdateWithValue("user_compute_stream", nullptr);
  Ort::SessionOptions options;
  options.AppendExecutionProvider_CUDA_V2(*settings);
  expect_runs_on_the_gpu(options);
}

TEST(Cuda, IsWhatAPolicyForGpusChooses) {
  Ort::SessionOptions options;
  options.SetEpSelectionPolicy(OrtExecutionProviderDevicePolicy_PREFER_GPU);
  expect_runs_on_the_gpu(options);
}

TEST(Cuda, BindsTensorsOnTheGpu) {
  const Ort::Env env = quiet_env();
  Ort::SessionOptions options;
  options.AppendExecutionProvider_CUDA({});
  Ort::Session session = load("split", options);
  const Ort::MemoryInfo gpu("Cuda", OrtDeviceAllocator, 0, OrtMemTypeDefault);
  const Ort::Allocator allocator(session, gpu);
  const auto copy = [&](const OrtValue* from, OrtValue* to) {
    Ort::ThrowOnError(api().CopyTensors(env, &from, &to, nullptr, 1));
  };

  const Sizes shape{1, 3};
  const Ort::Value x = Ort::Value::CreateTensor<float>(allocator, shape.data(), shape.size());
  copy(tensor(shape, kInput), x);
  Ort::IoBinding binding(session);
  binding.BindInput(session.GetInputNames()[0].c_str(), x);
  binding.BindOutput(session.GetOutputNames()[0].c_str(), gpu);
  session.Run(Ort::RunOptions(), binding);

  const Ort::Value y = std::move(binding.GetOutputValues()[0]);
  EXPECT_EQ(y.GetTensorMemoryInfo().GetAllocatorName(), "Cuda");
  const Ort::Value on_host = tensor(shape, Floats(3));
  copy(y, on_host);
  EXPECT_EQ(elements(on_host), kOutput);
}

}  // namespace
