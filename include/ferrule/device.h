#pragma once

#include <cstddef>
#include <filesystem>
#include <map>
#include <memory>
#include <string>

#include "ferrule/export.h"

namespace ferrule {

// A GPU, an NPU, or another way to use the CPU. It runs the nodes that it can, and ferrule's CPU kernels run the rest.
class FERRULE_API Device {
 public:
  // A provider's own options, by the names that it documents for ONNX Runtime.
  using Options = std::map<std::string, std::string>;

  // The first device of a provider in one of ONNX Runtime's plug-in libraries. Without a name, of its first provider.
  static Device from_library(const std::filesystem::path& library, const std::string& provider = {},
                             const Options& options = {});
  // An NVIDIA GPU, with ferrule's own kernels.
  static Device cuda(const Options& options = {});

  // Moving copies, so that no Device is ever empty.
  Device(const Device&) = default;
  Device& operator=(const Device&) = default;
  ~Device() = default;

  // Such as "OpenVINOExecutionProvider".
  std::string provider() const;

  class Impl;

 private:
  friend struct SessionAccess;
  explicit Device(std::shared_ptr<const Impl> impl) : impl_(std::move(impl)) {}

  std::shared_ptr<const Impl> impl_;
};

// Which provider runs a node.
struct PlacedNode {
  std::string node;  // its name, which may be empty
  std::string op;
  std::string domain;  // empty for the standard operators
  std::string provider;
  std::size_t part = 0;  // nodes that a provider compiled together have one number
};

}  // namespace ferrule
