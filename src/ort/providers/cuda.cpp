#include "ort/providers/cuda.h"

#include <bit>
#include <charconv>

#include "cuda/backend.h"
#include "ort/allocator.h"
#include "ort/memory_info.h"
#include "session/loading.h"
#include "session/precision.h"

namespace ferrule::ort {
namespace {

// They steer cuDNN, ONNX Runtime's arena or its tuning, none of which ferrule has. It replays graphs unasked.
constexpr std::string_view kIgnoredOptions[] = {"arena_extend_strategy",
                                                "cudnn_conv1d_pad_to_nc1d",
                                                "cudnn_conv_algo_search",
                                                "cudnn_conv_use_max_workspace",
                                                "do_copy_in_default_stream",
                                                "enable_cuda_graph",
                                                "enable_skip_layer_norm_strict_mode",
                                                "fuse_conv_bias",
                                                "gpu_external_alloc",
                                                "gpu_external_empty_cache",
                                                "gpu_external_free",
                                                "prefer_nhwc",
                                                "sdpa_kernel",
                                                "tunable_op_enable",
                                                "tunable_op_max_tuning_duration_ms",
                                                "tunable_op_tuning_enable",
                                                "use_ep_level_unified_stream"};

template <class T>
T number_in(std::string_view key, std::string_view text) {
  T value{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size())
    refuse(format_text("the CUDA option {} must be a whole number, found {}", key, quote(text)));
  return value;
}

bool flag_in(std::string_view key, std::string_view text) {
  if (text == "true" || text == "True") return true;
  return text != "false" && text != "False" && number_in<int>(key, text) != 0;
}

cuda::Settings settings_of(const KeyValues& options) {
  cuda::Settings settings;
  bool has_stream = false;
  std::uintptr_t stream = 0;
  for (const auto& [key, text] : options) {
    if (key == "device_id") {
      settings.device_id = number_in<int>(key, text);
    } else if (key == "gpu_mem_limit") {
      settings.memory_limit = number_in<size_t>(key, text);
    } else if (key == "use_tf32") {
      settings.uses_tf32 = flag_in(key, text);
    } else if (key == "has_user_compute_stream") {
      has_stream = flag_in(key, text);
    } else if (key == "user_compute_stream") {
      stream = number_in<std::uintptr_t>(key, text);
    } else if (std::ranges::count(kIgnoredOptions, key) == 0) {
      refuse(format_text("Unknown provider option: {}", quote(key)));
    }
  }
  if (has_stream || stream != 0) settings.stream = std::bit_cast<void*>(stream);
  return settings;
}

template <class Start>
auto starting(const Start& start) {
  try {
    return start();
  } catch (const Error& error) {
    fail(ErrorCode::ProviderFailed, "{} failed to start: {}", cuda::kProvider, error.what());
  }
}

// It has no device for an id that is not a GPU's, which is an error once the provider starts.
ProviderChoice with_device(KeyValues options) {
  ProviderChoice choice{cuda::kProvider, std::move(options)};
  const DeviceMemory::AddressSpace space = cuda::address_space(settings_of(choice.options).device_id);
  std::ranges::copy_if(built_in_devices(), std::back_inserter(choice.devices), [&](const auto& device) {
    return device->own_memory != nullptr && space_of(device->own_memory) == space;
  });
  return choice;
}

class CudaDevice final : public Device::Impl {
 public:
  explicit CudaDevice(const Device::Options& options) : choice_(cuda_choice({options.begin(), options.end()})) {}

  std::string provider() const override { return choice_.name; }

  void join(const SessionOptions& options, SessionExtras& extras) const override {
    KernelHost unused;
    start_cuda(choice_, options, extras, unused);
  }

 private:
  ProviderChoice choice_;
};

}  // namespace

void require_cuda() {
  if (!cuda::usable_gpus().empty()) return;
  const std::string& reason = cuda::why_no_gpus();
  refuse("CUDA execution provider is not enabled in this build." +
             (reason.empty() ? "" : " It has the kernels, but " + reason),
         OrtErrorCode::Fail);
}

void check_cuda_options(const KeyValues& options) {
  settings_of(options);
}

ProviderChoice cuda_choice(KeyValues options) {
  require_cuda();
  const int device_id = settings_of(options).device_id;
  starting([&] { cuda::check_kernels(device_id, default_operators()); });
  return with_device(std::move(options));
}

SessionProvider start_cuda(const ProviderChoice& given, const SessionOptions& options, SessionExtras& extras,
                           KernelHost& host) {
  KeyValues all = given.options;
  all.insert(given.devices.front()->options.begin(), given.devices.front()->options.end());
  const ProviderChoice choice = cuda_choice(all);
  cuda::Settings settings = settings_of(all);
  settings.precision = chosen_precision(options.precision);
  settings.joins_nodes = options.rewrite;
  const auto backend = starting([&] { return std::make_shared<const cuda::CudaBackend>(settings); });
  extras.devices.push_back(backend);

  const std::shared_ptr<const cuda::Queue> queue = backend->queue();
  const auto allocator = std::make_shared<CountingAllocator>(memory_info_of(queue.get()), queue);
  host.memory = queue;
  host.allocator = {allocator, allocator->get()};
  host.stream = [stream = queue->stream()] { return KernelHost::Stream{.native = stream}; };
  return {.choice = choice, .memory = queue};
}

std::shared_ptr<const DeviceMemory> shared_cuda_memory(const EpDeviceObject& device) {
  return std::make_shared<cuda::Queue>(settings_of(device.options));
}

}  // namespace ferrule::ort

namespace ferrule {

Device Device::cuda(const Options& options) {
  try {
    return SessionAccess::device(std::make_shared<ort::CudaDevice>(options));
  } catch (const ort::CallError& error) {
    fail(ErrorCode::ProviderFailed, "{}", error.what());
  }
}

}  // namespace ferrule
