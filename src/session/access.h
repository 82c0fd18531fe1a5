// What the C ABI needs of a session, beyond the public API.
#pragma once

#include <variant>

#include "exec/backend.h"
#include "exec/thread_pool.h"
#include "ferrule/session.h"
#include "onnx/read_options.h"

namespace ferrule {

using ModelSource = std::variant<std::filesystem::path, onnx::GivenBytes>;

struct SessionExtras {
  OperatorFamily operators{};
  // In the order in which they choose nodes.
  Backends devices{};
  onnx::FilesInMemory files_in_memory{};
  // Anything but the usual one gives the session a pool of its own.
  ThreadSetup threads{};
  // Lists the placement without a device too.
  bool lists_placement = false;
  // Sees the model once the backends that take written nodes have.
  std::function<void(const Model&)> on_taken{};
};

class Device::Impl {
 public:
  Impl() = default;
  Impl(const Impl&) = delete;
  Impl& operator=(const Impl&) = delete;
  virtual ~Impl() = default;

  virtual std::string provider() const = 0;
  // Adds a backend for one session, and the operators that come with it.
  virtual void join(const SessionOptions& options, SessionExtras& extras) const = 0;
};

struct SessionAccess {
  static Session load(const ModelSource& source, const SessionOptions& options, SessionExtras extras);
  // Null stands for the host's. Optional inputs come last.
  static const DeviceMemory* input_memory(const Session& session, size_t index);
  static const DeviceMemory* output_memory(const Session& session, size_t index);

  static Environment environment(int threads, ThreadSetup setup);
  static Device device(std::shared_ptr<const Device::Impl> impl) { return Device(std::move(impl)); }
  static const Device::Impl& impl(const Device& device) { return *device.impl_; }
  static OperatorSpec spec_of(const CustomOperator& custom);
};

}  // namespace ferrule
