// A library of custom operators in the domain "test.ops", written as for ONNX Runtime, in each of its styles.
#define ORT_API_MANUAL_INIT
#include <onnxruntime_cxx_api.h>
#include <onnxruntime_lite_custom_op.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <stdexcept>

namespace {

constexpr ONNXTensorElementDataType kFloat = ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT;

size_t count_of(Ort::ConstValue value) {
  return value.GetTensorTypeAndShapeInfo().GetElementCount();
}

Ort::UnownedValue output_like_input(Ort::KernelContext context) {
  return context.GetOutput(0, context.GetInput(0).GetTensorTypeAndShapeInfo().GetShape());
}

template <class Self, class Kernel, bool kHasStatus>
struct FloatOperator : Ort::CustomOpBase<Self, Kernel, kHasStatus> {  // NOLINT(bugprone-crtp-constructor-accessibility)
  void* CreateKernel(const OrtApi&, const OrtKernelInfo* info) const { return new Kernel(info); }
  OrtStatus* CreateKernelV2(const OrtApi&, const OrtKernelInfo* info, void** kernel) const {
    *kernel = new Kernel(info);
    return nullptr;
  }
  size_t GetInputTypeCount() const { return 1; }
  size_t GetOutputTypeCount() const { return 1; }
  ONNXTensorElementDataType GetInputType(size_t) const { return kFloat; }
  ONNXTensorElementDataType GetOutputType(size_t) const { return kFloat; }
};

OrtStatus* shape_of_input(Ort::ShapeInferContext& context) {
  return context.SetOutputShape(0, context.GetInputShape(0)).release();
}

// The first kind of kernel, with attributes and an optional input.
struct ScaleKernel {
  explicit ScaleKernel(const OrtKernelInfo* handle) {
    const Ort::ConstKernelInfo info(handle);
    factor = info.GetAttribute<float>("factor");
    offsets = info.GetAttributes<int64_t>("offsets");
  }
  void Compute(OrtKernelContext* handle) const {
    const Ort::KernelContext context(handle);
    const float* x = context.GetInput(0).GetTensorData<float>();
    const float bias = context.GetInputCount() > 1 ? *context.GetInput(1).GetTensorData<float>() : 0;
    auto* y = output_like_input(context).GetTensorMutableData<float>();
    for (size_t i = 0; i < count_of(context.GetInput(0)); ++i)
      y[i] = factor * x[i] + bias + static_cast<float>(offsets[i % offsets.size()]);
  }
  float factor;
  std::vector<int64_t> offsets;
};

struct Scale : FloatOperator<Scale, ScaleKernel, false> {
  const char* GetName() const { return "Scale"; }
  size_t GetInputTypeCount() const { return 2; }
  OrtCustomOpInputOutputCharacteristic GetInputCharacteristic(size_t index) const {
    return index == 0 ? INPUT_OUTPUT_REQUIRED : INPUT_OUTPUT_OPTIONAL;
  }
};

// The second kind, with variadic inputs, shape inference, ParallelFor and the logger.
struct TotalKernel {
  explicit TotalKernel(const OrtKernelInfo*) {}
  OrtStatus* ComputeV2(OrtKernelContext* handle) const {
    const Ort::KernelContext context(handle);
    struct Work {
      std::vector<const float*> inputs;
      float* output;
    } work{{}, output_like_input(context).GetTensorMutableData<float>()};
    for (size_t i = 0; i < context.GetInputCount(); ++i)
      work.inputs.push_back(context.GetInput(i).GetTensorData<float>());
    const auto add = [](void* state, size_t index) {
      const Work& shared = *static_cast<Work*>(state);
      shared.output[index] = 0;
      for (const float* input : shared.inputs) shared.output[index] += input[index];
    };
    context.ParallelFor(add, count_of(context.GetInput(0)), 0, &work);
    return context.GetLogger().LogMessage(ORT_LOGGING_LEVEL_INFO, "operators.cpp", 1, "Total", "added up").release();
  }
};

struct Total : FloatOperator<Total, TotalKernel, true> {
  const char* GetName() const { return "Total"; }
  OrtCustomOpInputOutputCharacteristic GetInputCharacteristic(size_t) const { return INPUT_OUTPUT_VARIADIC; }
  static OrtStatus* InferOutputShape(Ort::ShapeInferContext& context) { return shape_of_input(context); }
};

// It calls a standard operator.
struct SquareKernel {
  explicit SquareKernel(const OrtKernelInfo* info) {
    const char* constraint = "T";
    multiply = Ort::Op::Create(info, "Mul", "", 14, &constraint, &kFloat, 1, nullptr, 0, 2, 1);
  }
  void Compute(OrtKernelContext* handle) {
    const Ort::KernelContext context(handle);
    const std::array<const OrtValue*, 2> inputs{context.GetInput(0), context.GetInput(0)};
    OrtValue* output = output_like_input(context);
    multiply.Invoke(handle, inputs.data(), 2, &output, 1);
  }
  Ort::Op multiply{nullptr};
};

struct Square : FloatOperator<Square, SquareKernel, false> {
  const char* GetName() const { return "Square"; }
};

// It copies its input, whose first element chooses a mistake.
struct FaultyKernel {
  enum Mistake { kNone, kFail, kThrow, kThrowNumber, kNoOutput, kWrongShape, kUseKeptContext };

  explicit FaultyKernel(const OrtKernelInfo*) {}
  OrtStatus* ComputeV2(OrtKernelContext* handle) {
    const Ort::KernelContext context(handle);
    const float* x = context.GetInput(0).GetTensorData<float>();
    OrtKernelContext* earlier = std::exchange(kept, handle);
    const OrtValue* input = nullptr;
    switch (static_cast<int>(x[0])) {
      case kFail: return Ort::Status("the kernel gave up", ORT_FAIL).release();
      case kThrow: throw std::runtime_error("the kernel threw");
      case kThrowNumber: throw 7;
      case kNoOutput: return nullptr;
      case kWrongShape: context.GetOutput(0, {1, 7}); return nullptr;
      case kUseKeptContext: return Ort::GetApi().KernelContext_GetInput(earlier, 0, &input);
      default:
        std::copy_n(x, count_of(context.GetInput(0)), output_like_input(context).GetTensorMutableData<float>());
        return nullptr;
    }
  }
  OrtKernelContext* kept = nullptr;
};

struct Faulty : FloatOperator<Faulty, FaultyKernel, true> {
  const char* GetName() const { return "Faulty"; }
  static OrtStatus* InferOutputShape(Ort::ShapeInferContext& context) { return shape_of_input(context); }
};

// The "lite" kind, with strings.
void upper(const Ort::Custom::Tensor<std::string>& x, Ort::Custom::Tensor<std::string>& y) {
  std::vector<std::string> texts = x.Data();
  for (std::string& text : texts)
    std::ranges::transform(text, text.begin(),
                           [](unsigned char letter) { return static_cast<char>(std::toupper(letter)); });
  y.SetStringOutput(texts, x.Shape());
}

}  // namespace

extern "C" [[gnu::visibility("default")]] OrtStatus* RegisterCustomOps(OrtSessionOptions* options,
                                                                       const OrtApiBase* base) {
  Ort::InitApi(base->GetApi(ORT_API_VERSION));
  struct Domain {
    Domain() {
      for (const OrtCustomOp* op :
           std::initializer_list<const OrtCustomOp*>{&scale, &total, &square, &faulty, lite.get()})
        handle.Add(op);
    }
    Scale scale;
    Total total;
    Square square;
    Faulty faulty;
    std::unique_ptr<Ort::Custom::OrtLiteCustomOp> lite{
        Ort::Custom::CreateLiteCustomOp("Upper", "CPUExecutionProvider", upper)};
    Ort::CustomOpDomain handle{"test.ops"};
  };
  static auto* const domain = new Domain;
  return Ort::GetApi().AddCustomOpDomain(options, domain->handle);
}
