#include "cli/peer.h"

#include <cstdlib>
#include <cstring>

#include "cli/terminal.h"
#include "ort/api.h"
#include "os/library.h"

namespace ferrule::cli {
namespace {

using namespace ort;

// Every slot that is used here is in this version.
constexpr std::uint32_t kApiVersion = 8;

template <class T>
using Owned = std::unique_ptr<T, void (*)(T*)>;

const OrtApiBase& open_peer(const std::filesystem::path& library) {
  // ONNX Runtime otherwise reports to its makers.
  putenv(const_cast<char*>("ORT_DISABLE_TELEMETRY=1"));
  void* entry = nullptr;
  try {
    entry = os::find_symbol(os::open_library(library), "OrtGetApiBase");
  } catch (const std::runtime_error& error) {
    throw FileError(ErrorCode::FileAccess, fmt::format("cannot load {}: {}", quote(library.string()), error.what()));
  }
  if (entry == nullptr) refuse("{} is no libonnxruntime: it has no OrtGetApiBase", quote(library.string()));
  return *reinterpret_cast<const OrtApiBase* (*)()>(entry)();
}

class PeerSession {
 public:
  PeerSession(const OrtApiBase& base, const std::filesystem::path& model, int threads, NamedValues inputs)
      : name(std::string("ONNX Runtime ") + base.GetVersionString()),
        api_(base.GetApi(kApiVersion)),
        given_(std::move(inputs)) {
    if (api_ == nullptr) refuse("{} is too old: it must be 1.8 or later", name);
    check(api_->GetAllocatorWithDefaultOptions(&allocator_));
    env_ = make(api_->ReleaseEnv, api_->CreateEnv, OrtLoggingLevel::Error, "ferrule");
    const Owned<OrtSessionOptions> options = make(api_->ReleaseSessionOptions, api_->CreateSessionOptions);
    check(api_->SetIntraOpNumThreads(options.get(), threads));
    session_ = make(api_->ReleaseSession, api_->CreateSession, env_.get(), model.c_str(), options.get());

    for (const NamedValue& input : given_) {
      input_names_.push_back(input.name.c_str());
      inputs_.push_back(owned_inputs_.emplace_back(to_peer(input)).get());
    }
    for (const ValueInfo& output : inspect(model).outputs) output_names_.push_back(output.name);
    for (const std::string& output : output_names_) wanted_.push_back(output.c_str());
  }

  std::vector<Owned<OrtValue>> run() const {
    std::vector<OrtValue*> made(wanted_.size());
    check(api_->Run(session_.get(), nullptr, input_names_.data(), inputs_.data(), inputs_.size(), wanted_.data(),
                    wanted_.size(), made.data()));
    std::vector<Owned<OrtValue>> outputs;
    outputs.reserve(made.size());
    for (OrtValue* value : made) outputs.emplace_back(value, api_->ReleaseValue);
    return outputs;
  }

  NamedValues outputs() const {
    std::vector<NamedValue> values;
    for (const Owned<OrtValue>& output : run())
      values.push_back({output_names_[values.size()], from_peer(output.get())});
    return values;
  }

  const std::string name;

 private:
  void check(OrtStatus* status) const {
    const Owned<OrtStatus> owned(status, api_->ReleaseStatus);
    if (owned) throw RunError(ErrorCode::RunFailed, fmt::format("{} failed: {}", name, api_->GetErrorMessage(status)));
  }

  template <class T, class Create, class... Arguments>
  Owned<T> make(void (*release)(T*), Create create, Arguments... arguments) const {
    T* made = nullptr;
    check(create(arguments..., &made));
    return {made, release};
  }

  void* elements_of(OrtValue* value) const {
    void* elements = nullptr;
    check(api_->GetTensorMutableData(value, &elements));
    return elements;
  }

  // ONNX Runtime packs the narrower types.
  static void check_type(DType dtype) {
    if (dtype >= DType::UInt4) refuse("--against does not take tensors of {}", to_string(dtype));
  }

  Owned<OrtValue> to_peer(const NamedValue& input) const {
    if (input.value.kind() != Kind::Tensor)
      refuse("--against takes only tensors, but input {} is {}", quote(input.name), to_string(input.value));
    const Tensor tensor = input.value.tensor();
    check_type(tensor.dtype());
    const std::vector<std::int64_t> sizes = tensor.shape().to_vector();
    Owned<OrtValue> value = make(api_->ReleaseValue, api_->CreateTensorAsOrtValue, allocator_, sizes.data(),
                                 sizes.size(), static_cast<ONNXTensorElementDataType>(tensor.dtype()));
    if (tensor.dtype() == DType::String) {
      for (std::size_t i = 0; i < tensor.size(); ++i)
        check(api_->FillStringTensorElement(value.get(), tensor.data<std::string>()[i].c_str(), i));
    } else if (tensor.size() > 0) {
      std::memcpy(elements_of(value.get()), tensor.raw_data(), tensor.byte_size());
    }
    return value;
  }

  Tensor tensor_from(OrtValue* value) const {
    const auto info = make(api_->ReleaseTensorTypeAndShapeInfo, api_->GetTensorTypeAndShape, value);
    ONNXTensorElementDataType number{};
    std::size_t rank = 0;
    check(api_->GetTensorElementType(info.get(), &number));
    check(api_->GetDimensionsCount(info.get(), &rank));
    std::vector<std::int64_t> sizes(rank);
    check(api_->GetDimensions(info.get(), sizes.data(), rank));
    check_type(static_cast<DType>(number));
    Tensor tensor(static_cast<DType>(number), sizes);
    if (tensor.dtype() != DType::String) {
      if (tensor.size() > 0) std::memcpy(tensor.raw_data(), elements_of(value), tensor.byte_size());
      return tensor;
    }
    for (std::size_t i = 0; i < tensor.size(); ++i) {
      std::size_t length = 0;
      check(api_->GetStringTensorElementLength(value, i, &length));
      std::string& text = tensor.data<std::string>()[i];
      text.resize(length);
      check(api_->GetStringTensorElement(value, length, i, text.data()));
    }
    return tensor;
  }

  Value from_peer(OrtValue* value) const {
    ONNXType kind{};
    if (value != nullptr) check(api_->GetValueType(value, &kind));
    if (kind == ONNXType::Tensor) return tensor_from(value);
    if (kind != ONNXType::Sequence && kind != ONNXType::Map) return {};
    std::size_t count = 0;
    check(api_->GetValueCount(value, &count));
    std::vector<Value> parts;
    while (parts.size() < count)
      parts.push_back(
          from_peer(make(api_->ReleaseValue, api_->GetValue, value, static_cast<int>(parts.size()), allocator_).get()));
    return kind == ONNXType::Map ? Value::map(parts[0].tensor(), parts[1].tensor()) : Value::sequence(parts);
  }

  const OrtApi* api_;
  NamedValues given_;
  OrtAllocator* allocator_ = nullptr;
  Owned<OrtEnv> env_{nullptr, nullptr};
  Owned<OrtSession> session_{nullptr, nullptr};
  std::vector<Owned<OrtValue>> owned_inputs_;
  std::vector<std::string> output_names_;
  // As Run takes them.
  std::vector<const char*> input_names_;
  std::vector<const OrtValue*> inputs_;
  std::vector<const char*> wanted_;
};

}  // namespace

Peer load_peer(const std::filesystem::path& library, const std::filesystem::path& model, int threads,
               const NamedValues& inputs) {
  const Progress progress("Loading the model into the other library");
  const auto session = std::make_shared<const PeerSession>(open_peer(library), model, threads, inputs);
  return {session->name, [session] { session->run(); }, [session] { return session->outputs(); }};
}

}  // namespace ferrule::cli
