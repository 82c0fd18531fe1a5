// Runs a model on any library that has ONNX Runtime's C ABI, for bench/driver.py.
//
//   bench_driver LIBRARY MODEL THREADS PROFILE_PREFIX     (an empty prefix turns profiling off)
//
// Requests come on standard input, one a line, and replies go to standard output:
//
//   input NAME TYPE BYTES RANK SIZES...   followed by the bytes; no reply
//   load                                  the seconds from loading the library to the first result
//   burst SECONDS                         the seconds that a run took, on average
//   outputs                               their count; then for each "TYPE SIZES...", and the bytes that are asked for
//   profile                               ends profiling, and gives the file's path
//   sessions COUNT                        opens and runs sessions, or releases them, until there are that many
//   callers COUNT SECONDS                 that many threads, spread over the sessions, run without a pause; gives the
//                                         runs a second, and the median and 99th percentile of their seconds
#include <dlfcn.h>
#include <sys/prctl.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <cstdint>
#include <future>
#include <iostream>
#include <iterator>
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

// Lives until the process is killed, so it releases only what runs make and what it is asked to.
class Runtime {
 public:
  Runtime(char** arguments, std::vector<Input>& inputs) : api_(load_api(arguments[1])), model_(arguments[2]) {
    check(api_->CreateEnv(OrtLoggingLevel::Error, "bench", &env_));
    check(api_->CreateSessionOptions(&options_));
    check(api_->SetIntraOpNumThreads(options_, std::stoi(arguments[3])));
    if (*arguments[4] != '\0') check(api_->EnableProfiling(options_, arguments[4]));
    open_session();
    check(api_->GetAllocatorWithDefaultOptions(&allocator_));

    OrtMemoryInfo* memory = nullptr;
    check(api_->CreateCpuMemoryInfo(OrtAllocatorType::Arena, OrtMemType::Default, &memory));
    for (Input& input : inputs) {
      input_names_.push_back(input.name.c_str());
      check(api_->CreateTensorWithDataAsOrtValue(memory, input.bytes.data(), input.bytes.size(), input.shape.data(),
                                                 input.shape.size(), input.type, &inputs_.emplace_back()));
    }
    size_t count = 0;
    check(api_->SessionGetOutputCount(sessions_.at(0), &count));
    outputs_.resize(count);
    for (size_t index = 0; index < count; ++index) {
      check(api_->SessionGetOutputName(sessions_.at(0), index, allocator_, &output_names_.emplace_back()));
    }
  }

  void run() { run(sessions_.at(0), outputs_); }

  void set_session_count(size_t count) {
    release(outputs_);
    for (; sessions_.size() > count; sessions_.pop_back()) api_->ReleaseSession(sessions_.back());
    while (sessions_.size() < count) run(open_session(), outputs_);
  }

  void write_concurrent_times(size_t callers, double seconds) const {
    // So that every thread exists before the first one begins.
    std::promise<Clock::time_point> signal;
    const std::shared_future<Clock::time_point> start = signal.get_future();
    std::vector<std::future<std::vector<double>>> threads;
    for (size_t caller = 0; caller < callers; ++caller) {
      OrtSession* session = sessions_.at(caller % sessions_.size());
      threads.push_back(std::async(std::launch::async, [=, this] { return time_runs(session, start.get(), seconds); }));
    }
    signal.set_value(Clock::now());
    std::ranges::for_each(threads, [](const auto& thread) { thread.wait(); });
    const double spent = seconds_since(start.get());
    std::vector<double> times;
    for (auto& thread : threads) std::ranges::copy(thread.get(), std::back_inserter(times));
    std::ranges::sort(times);
    std::cout << static_cast<double>(times.size()) / spent << ' ' << times[times.size() / 2] << ' '
              << times[times.size() * 99 / 100] << '\n';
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
    check(api_->SessionEndProfiling(sessions_.at(0), allocator_, &path));
    return path;
  }

 private:
  OrtSession* open_session() {
    check(api_->CreateSession(env_, model_, options_, &sessions_.emplace_back()));
    return sessions_.back();
  }

  // As most programs do, it lets the library allocate the outputs.
  void run(OrtSession* session, std::vector<OrtValue*>& outputs) const {
    release(outputs);
    check(api_->Run(session, nullptr, input_names_.data(), inputs_.data(), inputs_.size(), output_names_.data(),
                    outputs.size(), outputs.data()));
  }

  void release(std::vector<OrtValue*>& values) const {
    for (OrtValue*& value : values) {
      if (value != nullptr) api_->ReleaseValue(value);
      value = nullptr;
    }
  }

  std::vector<double> time_runs(OrtSession* session, Clock::time_point start, double seconds) const {
    std::vector<OrtValue*> outputs(outputs_.size());
    std::vector<double> times;
    while (times.empty() || seconds_since(start) < seconds) {
      const Clock::time_point begun = Clock::now();
      run(session, outputs);
      times.push_back(seconds_since(begun));
    }
    release(outputs);
    return times;
  }

  void check(const OrtStatus* status) const {
    if (status != nullptr) throw std::runtime_error(api_->GetErrorMessage(status));
  }

  const OrtApi* api_;
  const char* model_;
  OrtEnv* env_ = nullptr;
  OrtSessionOptions* options_ = nullptr;
  std::vector<OrtSession*> sessions_;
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
    } else if (request == "sessions") {
      runtime.value().set_session_count(read<size_t>());
      std::cout << "done\n";
    } else if (request == "callers") {
      const auto callers = read<size_t>();
      runtime.value().write_concurrent_times(callers, read<double>());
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
