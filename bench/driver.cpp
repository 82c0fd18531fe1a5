// Runs a model on any library that has ONNX Runtime's C ABI, for bench/driver.py.
//
//   bench_driver LIBRARY MODEL THREADS PROFILE_PREFIX     (an empty prefix turns profiling off)
//
// Requests come on standard input, one a line, and replies go to standard output:
//
//   input NAME TYPE BYTES RANK SIZES...   followed by the bytes; no reply
//   load                                  the seconds from loading the library to the first result
//   burst SECONDS                         the seconds that a run took, on average
//   outputs                               their count; then for each "TYPE SIZES...", and as many bytes as are asked
//   for profile                               ends profiling, and gives the file's path
#include <dlfcn.h>
#include <sys/prctl.h>

#include <chrono>
#include <csignal>
#include <cstdint>
#include <iostream>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "ort/api.h"

namespace {

using namespace ferrule::ort;
using Clock = std::chrono::steady_clock;

double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

template <class T>
T read() {
  T value{};
  if (!(std::cin >> value)) throw std::runtime_error("malformed request");
  return value;
}

struct Input {
  std::string name = read<std::string>();
  ONNXTensorElementDataType type = static_cast<ONNXTensorElementDataType>(read<int>());
  std::vector<char> bytes = std::vector<char>(read<size_t>());
  std::vector<int64_t> shape = std::vector<int64_t>(read<size_t>());

  Input() {
    for (int64_t& size : shape) size = read<int64_t>();
    std::cin.ignore().read(bytes.data(), std::ssize(bytes));
  }
};

const OrtApi* load_api(const char* path) {
  // Old enough for any release worth comparing with.
  constexpr std::uint32_t kOldVersion = 14;
  void* library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
  void* entry = library != nullptr ? dlsym(library, "OrtGetApiBase") : nullptr;
  if (entry == nullptr) throw std::runtime_error(dlerror());
  const OrtApi* api = reinterpret_cast<const OrtApiBase* (*)()>(entry)()->GetApi(kOldVersion);
  if (api == nullptr) throw std::runtime_error("the library is too old");
  return api;
}

// Lives until the process is killed, so it releases only what each run makes.
class Runtime {
 public:
  Runtime(char** arguments, std::vector<Input>& inputs) : api_(load_api(arguments[1])) {
    OrtEnv* env = nullptr;
    OrtSessionOptions* options = nullptr;
    check(api_->CreateEnv(OrtLoggingLevel::Error, "bench", &env));
    check(api_->CreateSessionOptions(&options));
    check(api_->SetIntraOpNumThreads(options, std::stoi(arguments[3])));
    if (*arguments[4] != '\0') check(api_->EnableProfiling(options, arguments[4]));
    check(api_->CreateSession(env, arguments[2], options, &session_));
    check(api_->GetAllocatorWithDefaultOptions(&allocator_));

    OrtMemoryInfo* memory = nullptr;
    check(api_->CreateCpuMemoryInfo(OrtAllocatorType::Arena, OrtMemType::Default, &memory));
    for (Input& input : inputs) {
      input_names_.push_back(input.name.c_str());
      check(api_->CreateTensorWithDataAsOrtValue(memory, input.bytes.data(), input.bytes.size(), input.shape.data(),
                                                 input.shape.size(), input.type, &inputs_.emplace_back()));
    }
    size_t count = 0;
    check(api_->SessionGetOutputCount(session_, &count));
    outputs_.resize(count);
    for (size_t index = 0; index < count; ++index) {
      check(api_->SessionGetOutputName(session_, index, allocator_, &output_names_.emplace_back()));
    }
  }

  // As most programs do, it lets the library allocate the outputs.
  void run() {
    for (OrtValue*& output : outputs_) {
      if (output != nullptr) api_->ReleaseValue(output);
      output = nullptr;
    }
    check(api_->Run(session_, nullptr, input_names_.data(), inputs_.data(), inputs_.size(), output_names_.data(),
                    outputs_.size(), outputs_.data()));
  }

  double burst(double seconds) {
    const Clock::time_point start = Clock::now();
    for (int runs = 1;; ++runs) {
      run();
      if (const double spent = seconds_since(start); spent >= seconds) return spent / runs;
    }
  }

  void write_outputs() const {
    std::cout << outputs_.size() << '\n';
    for (OrtValue* output : outputs_) {
      OrtTensorTypeAndShapeInfo* info = nullptr;
      ONNXTensorElementDataType type{};
      size_t rank = 0;
      void* data = nullptr;
      check(api_->GetTensorTypeAndShape(output, &info));
      check(api_->GetTensorElementType(info, &type));
      check(api_->GetDimensionsCount(info, &rank));
      std::vector<int64_t> shape(rank);
      check(api_->GetDimensions(info, shape.data(), rank));
      check(api_->GetTensorMutableData(output, &data));
      api_->ReleaseTensorTypeAndShapeInfo(info);
      std::cout << static_cast<int>(type);
      for (const int64_t size : shape) std::cout << ' ' << size;
      std::cout << '\n';
      std::cout.write(static_cast<const char*>(data), read<std::streamsize>());
    }
  }

  const char* end_profile() const {
    char* path = nullptr;
    check(api_->SessionEndProfiling(session_, allocator_, &path));
    return path;
  }

 private:
  void check(const OrtStatus* status) const {
    if (status != nullptr) throw std::runtime_error(api_->GetErrorMessage(status));
  }

  const OrtApi* api_;
  OrtSession* session_ = nullptr;
  OrtAllocator* allocator_ = nullptr;
  std::vector<const char*> input_names_;
  std::vector<OrtValue*> inputs_;
  std::vector<char*> output_names_;
  std::vector<OrtValue*> outputs_;
};

// Reading from std::cin flushes the replies.
void serve(char** arguments) {
  std::vector<Input> inputs;
  std::optional<Runtime> runtime;
  for (std::string request; std::cin >> request;) {
    if (request == "input" && !runtime) {
      inputs.emplace_back();
    } else if (request == "load") {
      const Clock::time_point start = Clock::now();
      runtime.emplace(arguments, inputs).run();
      std::cout << seconds_since(start) << '\n';
    } else if (request == "burst") {
      std::cout << runtime.value().burst(read<double>()) << '\n';
    } else if (request == "outputs") {
      runtime.value().write_outputs();
    } else if (request == "profile") {
      std::cout << runtime.value().end_profile() << '\n';
    } else {
      throw std::runtime_error("unexpected request: " + request);
    }
  }
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 5) {
    std::cerr << "This program is started by `python -m bench`.\n";
    return 2;
  }
  // A stopped process would never notice that its parent has gone.
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  std::ios::sync_with_stdio(false);
  try {
    serve(argv);
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
