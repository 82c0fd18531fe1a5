// A provider's plug-in library. Its option "mode" is "compile" or "kernels", and "fail" names a stage that then fails.
#include <atomic>
#include <memory>

#include "plugin_program.h"

// NOLINTBEGIN(bugprone-unhandled-exception-at-new): a test may end if memory does
namespace plugin {
namespace {

constexpr const char* kName = "TestExecutionProvider";
std::atomic<int> live_factories = 0;

template <class Work>
OrtStatus* guarded(const Work& work) noexcept try {
  work();
  return nullptr;
} catch (const std::exception& error) {
  return Ort::Status(error.what(), ORT_EP_FAIL).release();
}

struct Provider : OrtEp {
  Provider(const OrtSessionOptions* options, const OrtKernelRegistry* kernels);

  void pass(const std::string& stage) const {
    if (failing_stage == stage) throw std::runtime_error("told to fail");
  }
  void choose(Ort::ConstGraph graph, OrtEpGraphSupportInfo* support) const;

  const OrtKernelRegistry* registry;
  bool compiles = false;
  bool saves_context = false;
  std::string failing_stage;
};

struct Kernel : OrtKernelImpl {
  explicit Kernel(Ort::ConstKernelInfo info) : OrtKernelImpl{}, provider(static_cast<const Provider*>(info.GetEp())) {
    provider->pass("compile");
    const std::string op = info.GetOperatorType();
    program =
        Program::parse(op == "Relu" ? "input a output y Relu a a y" : "input a input b output y " + op + " a b y");
    ort_version_supported = ORT_API_VERSION;
    Release = [](OrtKernelImpl* self) noexcept { delete static_cast<Kernel*>(self); };
    Compute = [](OrtKernelImpl* self, OrtKernelContext* context) noexcept {
      const Kernel& kernel = *static_cast<Kernel*>(self);
      return guarded([&] {
        kernel.program.queue(context);
        kernel.provider->pass("run");
      });
    };
    PrePackWeight = [](OrtKernelImpl* self, const OrtValue* weight, int index, OrtAllocator*,
                       OrtSharedPrePackedWeightCache*, bool* is_packed) noexcept -> OrtStatus* {
      Program& own = static_cast<Kernel*>(self)->program;
      *is_packed = index == 1 && own.steps[0].op == "Mul";
      if (*is_packed) own.constants["b"] = floats_in(weight);
      if (*is_packed) own.inputs.pop_back();
      return nullptr;
    };
  }

  const Provider* provider;
  Program program;
};

struct Compiled : OrtNodeComputeInfo {
  Compiled(const Provider& owner, Program made) : OrtNodeComputeInfo{}, provider(owner), program(std::move(made)) {
    ort_version_supported = ORT_API_VERSION;
    CreateState = [](OrtNodeComputeInfo*, OrtNodeComputeContext* context, void** state) -> OrtStatus* {
      *state = new std::string(Ort::GetEpApi().NodeComputeContext_NodeName(context));
      return nullptr;
    };
    ReleaseState = [](OrtNodeComputeInfo*, void* state) { delete static_cast<std::string*>(state); };
    Compute = [](OrtNodeComputeInfo* self, void*, OrtKernelContext* context) {
      const Compiled& compiled = *static_cast<Compiled*>(self);
      return guarded([&] {
        compiled.program.queue(context);
        compiled.provider.pass("run");
      });
    };
  }

  const Provider& provider;
  Program program;
};

std::vector<std::string> names_of(const std::vector<Ort::ConstValueInfo>& values) {
  std::vector<std::string> names;
  names.reserve(values.size());
  for (const Ort::ConstValueInfo& value : values) names.push_back(value.GetName());
  return names;
}

Program compile(Ort::ConstGraph graph, Ort::ConstNode fused) {
  Program program{names_of(fused.GetInputs()), names_of(fused.GetOutputs()), {}, {}};
  for (const Ort::ConstNode& node : graph.GetNodes()) {
    if (node.GetOperatorType() == "EPContext") {
      Ort::ConstOpAttr attribute;
      std::string text;
      Ort::ThrowOnError(node.GetAttributeByName("ep_cache_context", attribute));
      Ort::ThrowOnError(attribute.GetValue(text));
      return Program::parse(text);
    }
    const std::vector<std::string> inputs = names_of(node.GetInputs());
    program.steps.push_back({node.GetOperatorType(), inputs.front(), inputs.back(), node.GetOutputs()[0].GetName()});
  }
  for (const Ort::ConstValueInfo& initializer : graph.GetInitializers()) {
    Ort::ConstValue value;
    Ort::ThrowOnError(initializer.GetInitializer(value));
    if (initializer.IsConstantInitializer()) program.constants[initializer.GetName()] = floats_in(value);
  }
  return program;
}

OrtNode* context_node(const Program& program, const std::string& name) {
  const std::string text = program.text();
  std::vector<Ort::OpAttr> attributes;
  attributes.emplace_back("ep_cache_context", text.data(), static_cast<int>(text.size()), ORT_OP_ATTR_STRING);
  return Ort::Node("EPContext", "com.microsoft", name, program.inputs, program.outputs, attributes).release();
}

void Provider::choose(Ort::ConstGraph graph, OrtEpGraphSupportInfo* support) const {
  pass("choose");
  const OrtEpApi& api = Ort::GetEpApi();
  const OrtNodeFusionOptions fusion{ORT_API_VERSION, true};
  std::vector<const OrtNode*> nodes;
  for (const Ort::ConstNode& node : graph.GetNodes()) {
    const OrtNode* handle = node;
    const OrtKernelDef* kernel = nullptr;
    if (!compiles) Ort::ThrowOnError(api.EpGraphSupportInfo_LookUpKernel(support, node, &kernel));
    if (kernel != nullptr) Ort::ThrowOnError(api.EpGraphSupportInfo_AddSingleNode(support, node));
    if (node.GetOperatorType() == "EPContext")
      Ort::ThrowOnError(api.EpGraphSupportInfo_AddNodesToFuse(support, &handle, 1, &fusion));
    const bool is_float = is_known(node.GetOperatorType()) &&
                          node.GetOutputs()[0].TypeInfo().GetTensorTypeAndShapeInfo().GetElementType() ==
                              ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT;
    if (compiles && is_float) nodes.push_back(node);
  }
  // It leaves cycles to the host to break.
  if (!nodes.empty())
    Ort::ThrowOnError(api.EpGraphSupportInfo_AddNodesToFuse(support, nodes.data(), nodes.size(), &fusion));
}

Provider::Provider(const OrtSessionOptions* options, const OrtKernelRegistry* kernels) : OrtEp{}, registry(kernels) {
  const Ort::ConstSessionOptions settings(options);
  compiles = settings.GetConfigEntryOrDefault("ep.testexecutionprovider.mode", "") == "compile";
  saves_context = settings.GetConfigEntryOrDefault("ep.context_enable", "") == "1";
  failing_stage = settings.GetConfigEntryOrDefault("ep.testexecutionprovider.fail", "");
  pass("start");

  ort_version_supported = ORT_API_VERSION;
  GetName = [](const OrtEp*) noexcept { return kName; };
  GetCapability = [](OrtEp* self, const OrtGraph* graph, OrtEpGraphSupportInfo* support) noexcept {
    return guarded([&] { static_cast<Provider*>(self)->choose(Ort::ConstGraph(graph), support); });
  };
  GetKernelRegistry = [](OrtEp* self, const OrtKernelRegistry** out) noexcept -> OrtStatus* {
    *out = static_cast<Provider*>(self)->registry;
    return nullptr;
  };
  Compile = [](OrtEp* self, const OrtGraph** graphs, const OrtNode** fused, size_t count, OrtNodeComputeInfo** infos,
               OrtNode** contexts) noexcept {
    const Provider& provider = *static_cast<Provider*>(self);
    return guarded([&] {
      provider.pass("compile");
      for (size_t i = 0; i < count; ++i) {
        const Program program = compile(Ort::ConstGraph(graphs[i]), Ort::ConstNode(fused[i]));
        infos[i] = new Compiled(provider, program);
        if (provider.saves_context) contexts[i] = context_node(program, Ort::ConstNode(fused[i]).GetName());
      }
    });
  };
  ReleaseNodeComputeInfos = [](OrtEp*, OrtNodeComputeInfo** infos, size_t count) noexcept {
    for (size_t i = 0; i < count; ++i) delete static_cast<Compiled*>(infos[i]);
  };
  GetCompiledModelCompatibilityInfo = [](OrtEp*, const OrtGraph*) noexcept { return "program 1"; };
  SetDynamicOptions = [](OrtEp* self, const char* const*, const char* const* values, size_t) noexcept -> OrtStatus* {
    static_cast<Provider*>(self)->failing_stage = values[0];
    return nullptr;
  };
}

struct Factory : OrtEpFactory {
  Factory() : OrtEpFactory{} {
    ++live_factories;
    add_kernels();
    ort_version_supported = ORT_API_VERSION;
    GetName = [](const OrtEpFactory*) noexcept { return kName; };
    GetVendor = [](const OrtEpFactory*) noexcept { return "the tests"; };
    GetVendorId = [](const OrtEpFactory*) noexcept { return kVendor; };
    GetVersion = [](const OrtEpFactory*) noexcept { return "1.0.0"; };
    GetSupportedDevices = [](OrtEpFactory* self, const OrtHardwareDevice* const* hardware, size_t,
                             OrtEpDevice** devices, size_t, size_t* count) noexcept {
      return guarded([&] {
        Ort::ConstHardwareDevice first(hardware[0]);
        Ort::KeyValuePairs defaults;
        defaults.Add("mode", "kernels");
        devices[0] = Ort::EpDevice(*self, first, {}, defaults.GetConst()).release();
        *count = 1;
        Ort::ThrowOnError(Ort::GetEpApi().EpDevice_AddAllocatorInfo(devices[0], device_of(self).info));
      });
    };
    CreateEp = [](OrtEpFactory* self, const OrtHardwareDevice* const*, const OrtKeyValuePairs* const*, size_t,
                  const OrtSessionOptions* options, const OrtLogger*, OrtEp** out) noexcept {
      return guarded([&] { *out = new Provider(options, static_cast<Factory*>(self)->registry); });
    };
    ReleaseEp = [](OrtEpFactory*, OrtEp* provider) noexcept { delete static_cast<Provider*>(provider); };
    CreateAllocator = [](OrtEpFactory* self, const OrtMemoryInfo*, const OrtKeyValuePairs*,
                         OrtAllocator** out) noexcept {
      return guarded([&] { *out = new Allocator(device_of(self)); });
    };
    ReleaseAllocator = [](OrtEpFactory*, OrtAllocator* allocator) noexcept {
      delete static_cast<Allocator*>(allocator);
    };
    CreateDataTransfer = [](OrtEpFactory* self, OrtDataTransferImpl** out) noexcept {
      return guarded([&] { *out = new Transfer(device_of(self)); });
    };
    IsStreamAware = [](const OrtEpFactory*) noexcept { return true; };
    CreateSyncStreamForDevice = [](OrtEpFactory* self, const OrtMemoryDevice*, const OrtKeyValuePairs*,
                                   OrtSyncStreamImpl** out) noexcept {
      return guarded([&] { *out = new Stream(device_of(self)); });
    };
    ValidateCompiledModelCompatibilityInfo = [](OrtEpFactory*, const OrtHardwareDevice* const*, size_t,
                                                const char* noted,
                                                OrtCompiledModelCompatibility* out) noexcept -> OrtStatus* {
      *out = std::string(noted) == "program 1" ? OrtCompiledModelCompatibility_EP_SUPPORTED_OPTIMAL
                                               : OrtCompiledModelCompatibility_EP_UNSUPPORTED;
      return nullptr;
    };
  }
  Factory(const Factory&) = delete;
  Factory& operator=(const Factory&) = delete;
  ~Factory() {
    device.finish();
    --live_factories;
  }

  static Device& device_of(OrtEpFactory* self) { return static_cast<Factory*>(self)->device; }

  void add_kernels() {
    const OrtDataType* floats = nullptr;
    Ort::ThrowOnError(Ort::GetEpApi().GetTensorDataType(ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT, &floats));
    const auto create = [](void*, const OrtKernelInfo* info, OrtKernelImpl** out) {
      return guarded([&] { *out = new Kernel(Ort::ConstKernelInfo(info)); });
    };
    for (const char* op : {"Add", "Mul", "Relu"}) {
      Ort::KernelDefBuilder builder;
      builder.SetOperatorType(op).SetDomain("").SetSinceVersion(14, 14).SetExecutionProvider(kName).AddTypeConstraint(
          "T", floats);
      Ort::ThrowOnError(registry.AddKernel(builder.Build(), create, nullptr));
    }
  }

  Device device;
  Ort::KernelRegistry registry;
};

}  // namespace

extern "C" {

[[gnu::visibility("default")]] OrtStatus* CreateEpFactories(const char*, const OrtApiBase* base, const OrtLogger*,
                                                            OrtEpFactory** factories, size_t, size_t* count) {
  Ort::InitApi(base->GetApi(ORT_API_VERSION));
  factories[0] = new Factory;
  *count = 1;
  return nullptr;
}

[[gnu::visibility("default")]] OrtStatus* ReleaseEpFactory(OrtEpFactory* factory) {
  delete static_cast<Factory*>(factory);
  return nullptr;
}

[[gnu::visibility("default")]] int LiveFactories() {
  return live_factories;
}

}  // extern "C"
}  // namespace plugin
// NOLINTEND(bugprone-unhandled-exception-at-new)
