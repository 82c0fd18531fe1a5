// Shorthands over ONNX Runtime's C++ header.
#pragma once

#include <gmock/gmock.h>
#include <onnxruntime_cxx_api.h>

#include <algorithm>
#include <fstream>
#include <iterator>
#include <string>
#include <vector>

#include "settings.h"

using Floats = std::vector<float>;
using Sizes = std::vector<int64_t>;
using Names = std::vector<const char*>;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::StrEq;

inline const OrtApi& api() {
  return Ort::GetApi();
}

inline Ort::Env quiet_env() {
  return Ort::Env(ORT_LOGGING_LEVEL_FATAL);
}

inline Ort::Session load(const std::string& name, const Ort::SessionOptions& options = {}) {
  return {quiet_env(), model_path(name).c_str(), options};
}

inline std::string file_bytes(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  return {std::istreambuf_iterator<char>(file), {}};
}

inline Ort::MemoryInfo cpu() {
  return Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault);
}

template <class T = float>
Ort::Value tensor(const Sizes& shape, const std::vector<T>& values,
                  OrtAllocator* allocator = Ort::AllocatorWithDefaultOptions()) {
  Ort::Value value = Ort::Value::CreateTensor<T>(allocator, shape.data(), shape.size());
  std::ranges::copy(values, value.GetTensorMutableData<T>());
  return value;
}

template <class T = float>
std::vector<T> elements(const Ort::Value& value) {
  const T* first = value.GetTensorData<T>();
  return {first, first + value.GetTensorTypeAndShapeInfo().GetElementCount()};
}

template <class... Values>
std::vector<Ort::Value> list(Values... values) {
  std::vector<Ort::Value> all;
  (all.push_back(std::move(values)), ...);
  return all;
}

// Runs a model that has one input, for one of its outputs.
inline Ort::Value run(Ort::Session& session, const Ort::Value& input, const char* output = "y",
                      const Ort::RunOptions& options = Ort::RunOptions(nullptr)) {
  const std::string name = session.GetInputNames().at(0);
  const char* pointer = name.c_str();
  return std::move(session.Run(options, &pointer, &input, 1, &output, 1).at(0));
}

// What the model "affine" takes, and then gives.
inline Ort::Value ones() {
  return tensor({1, 3}, {1, 1, 1});
}
inline const Floats kAffineOfOnes{11, 12, 13};

// "<code> <message>", or "0" for no error.
inline std::string outcome(OrtStatus* raw) {
  const Ort::Status status(raw);
  return status.IsOK() ? "0" : std::to_string(status.GetErrorCode()) + " " + status.GetErrorMessage();
}

template <class Call>
std::string outcome_of(const Call& call) {
  try {
    call();
    return "0";
  } catch (const Ort::Exception& error) {
    return std::to_string(error.GetOrtErrorCode()) + " " + error.what();
  }
}

inline testing::Matcher<std::string> fails(OrtErrorCode code, const std::string& fragment) {
  return testing::AllOf(testing::StartsWith(std::to_string(code) + " "), HasSubstr(fragment));
}

#define EXPECT_FAILS(statement, code, fragment) EXPECT_THAT(outcome_of([&] { statement; }), fails(code, fragment))

// Collects what is logged.
struct Log {
  static void write(void* self, OrtLoggingLevel, const char*, const char* id, const char*, const char* message) {
    static_cast<Log*>(self)->lines.push_back(std::string(id) + ": " + message);
  }
  Ort::Env env(OrtLoggingLevel level = ORT_LOGGING_LEVEL_WARNING) { return {level, "env", write, this}; }

  std::vector<std::string> lines;
};

// An allocator of the caller's own.
struct CountingAllocator : OrtAllocator {
  CountingAllocator() : OrtAllocator{} {
    version = ORT_API_VERSION;
    Alloc = [](OrtAllocator* self, size_t bytes) {
      ++static_cast<CountingAllocator*>(self)->live;
      return std::malloc(bytes);
    };
    Free = [](OrtAllocator* self, void* memory) {
      --static_cast<CountingAllocator*>(self)->live;
      std::free(memory);
    };
    Info = [](const OrtAllocator* self) -> const OrtMemoryInfo* {
      return static_cast<const CountingAllocator*>(self)->info;
    };
  }

  Ort::MemoryInfo info = cpu();
  int live = 0;
};
