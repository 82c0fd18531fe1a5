// A run with the shapes of the one before allocates nothing. It is a program of its own, as it replaces operator new.
#include <gtest/gtest.h>

#include <cstdlib>
#include <new>

#include "ferrule/ferrule.h"

namespace {

thread_local int allocations = 0;

void* counted(std::size_t bytes, std::size_t alignment) {
  ++allocations;
  void* memory = nullptr;
  if (posix_memalign(&memory, alignment, bytes) != 0) throw std::bad_alloc();
  return memory;
}

}  // namespace

void* operator new(std::size_t bytes) {
  return counted(bytes, alignof(std::max_align_t));
}
void* operator new(std::size_t bytes, std::align_val_t alignment) {
  return counted(bytes, static_cast<std::size_t>(alignment));
}
void operator delete(void* memory) noexcept {
  std::free(memory);
}
void operator delete(void* memory, std::size_t /*bytes*/) noexcept {
  std::free(memory);
}

namespace ferrule {
namespace {

void expect_steady(const std::filesystem::path& path, std::int64_t samples, const Shape& state) {
  // Where models are required, a missing one fails to load.
  const char* required = std::getenv("FERRULE_REQUIRE_MODELS");
  if (!exists(path) && (required == nullptr || *required == '\0')) GTEST_SKIP() << path << " is not there";
  const Session session(path, {.threads = 1});
  std::vector<NamedValue> inputs{{"input", Tensor(DType::Float32, {1, samples})},
                                 {"sr", Tensor::scalar<std::int64_t>(16000)}};
  for (const ValueInfo& input : session.inputs()) {
    if (input.name != "input" && input.name != "sr") inputs.push_back({input.name, Tensor(DType::Float32, state)});
  }
  std::vector<NamedValue> outputs;
  for (const ValueInfo& output : session.outputs()) outputs.push_back({output.name, {}});

  const auto allocations_in = [&](int steps) {
    allocations = 0;
    for (int step = 0; step < steps; ++step) {
      for (NamedValue& output : outputs) output.value = {};
      session.run(inputs, outputs);
      for (std::size_t i = 1; i < outputs.size(); ++i) inputs[i + 1].value = outputs[i].value;
    }
    return allocations;
  };
  EXPECT_GT(allocations_in(3), 0);
  EXPECT_EQ(allocations_in(100), 0);
}

std::filesystem::path shared_model(const char* name) {
  const char* folder = std::getenv("FERRULE_SHARED");
  return std::filesystem::path(folder != nullptr ? folder : "../shared") / "silero" / name;
}

TEST(SteadyRuns, SileroV4) {
  expect_steady(shared_model("silero_vad_v4.onnx"), 512, {2, 1, 64});
}

TEST(SteadyRuns, SileroV6) {
  expect_steady(shared_model("silero_vad_v6.onnx"), 576, {2, 1, 128});
}

TEST(SteadyRuns, PackagedSilero) {
  expect_steady("build/silero/silero_vad/data/silero_vad.onnx", 576, {2, 1, 128});
}

}  // namespace
}  // namespace ferrule
