// Running a kernel that is not ferrule's: a custom operator's, or a provider's. It sees its node through an
// OrtKernelInfo, which lives as long as the kernel, and each call through an OrtKernelContext, which ends with that
// call.
#pragma once

#include "ops/table.h"
#include "ort/key_values.h"
#include "ort/logger.h"
#include "ort/value.h"

namespace ferrule::ort {

// What the kernels of one provider share, in one session.
struct KernelHost {
  struct Stream {
    OrtSyncStream* handle = nullptr;
    void* native = nullptr;
  };

  std::string provider;
  SessionLog log{};
  KeyValues config{};
  std::shared_ptr<const DeviceMemory> memory{};
  std::shared_ptr<OrtAllocator> allocator{};  // of that memory
  std::shared_ptr<const OrtEp> ep{};
  // The one that the calling thread's run uses.
  std::function<Stream()> stream{};

  OrtAllocator* allocator_for(const OrtMemoryInfo* info) const;
};

// It never changes once its kernel is being made.
struct KernelInfoObject : Object<OrtKernelInfo, HandleKind::KernelInfo> {
  struct Operand {
    std::string name;  // empty where the node omits it
    Type type;
    const DeviceMemory* memory = nullptr;
    // Set for an input that is a constant.
    std::shared_ptr<ValueObject> constant{};
    const OrtValue* constant_handle = nullptr;
  };

  std::shared_ptr<const KernelHost> host;
  std::string node_name;
  std::string op_type;
  std::string domain;
  int since_version = 1;
  Attributes attributes;
  std::vector<Operand> inputs;
  std::vector<Operand> outputs;
  const OrtLogger* logger = nullptr;
  LentHandles lent;
};

// Constants in a device's memory, so that each is copied there once however many kernels read it.
class Uploads {
 public:
  std::shared_ptr<ValueObject> find(const EdgePtr& constant, const DeviceMemory* memory);

 private:
  std::map<std::pair<EdgePtr, const DeviceMemory*>, std::shared_ptr<ValueObject>> values_;
};

class ForeignKernel final : public Operator {
 public:
  using Compute = std::function<void(OrtKernelContext*)>;

  // It keeps the rule of the node's operator, and takes the node's constant inputs. `where` counts even without a
  // provider.
  ForeignKernel(Node& node, std::shared_ptr<const KernelHost> host, Assignment where, int since_version,
                Uploads& uploads);

  const OrtKernelInfo* info_handle() const { return info_handle_; }
  const KernelInfoObject& info() const { return *info_; }
  // An output in `aliases` is its input's elements under another shape, and so may share their memory.
  void set_kernel(Compute compute, std::map<size_t, size_t> aliases = {});
  // For a constant that the kernel has made a copy of its own from.
  void forget_constant(size_t index);

  void infer_types(const Inference& node) const override;
  void infer_shapes(const Inference& node) const override;
  void run(const Call& call) const override;
  const Assignment* assignment() const override { return where_.provider.empty() ? nullptr : &where_; }

 private:
  void apply_rule(void (Operator::*rule)(const Inference&) const, const Inference& node) const;

  std::shared_ptr<const Operator> rule_;
  Assignment where_;
  std::vector<std::optional<Fact>> constants_;
  std::vector<bool> is_used_;  // for each output
  std::shared_ptr<KernelInfoObject> info_ = std::make_shared<KernelInfoObject>();
  LentHandles lent_;
  const OrtKernelInfo* info_handle_;
  std::map<size_t, size_t> aliases_;
  // Last, since destroying a kernel may still use the rest.
  Compute compute_;
};

// One call of a kernel.
struct KernelContextObject : Object<OrtKernelContext, HandleKind::KernelContext> {
  struct Operand {
    std::shared_ptr<ValueObject> value{};
    OrtValue* handle = nullptr;
    // For an output: its type, and an input whose memory it can have.
    DType dtype = DType::Undefined;
    std::optional<Tensor> alias{};
  };

  std::shared_ptr<const KernelInfoObject> info;
  Mutex mutex;
  // Null once the call is over.
  Workers* workers = nullptr;
  std::vector<Operand> inputs;
  std::vector<Operand> outputs;
  const OrtLogger* logger = nullptr;
  std::unique_ptr<LentHandles> lent = std::make_unique<LentHandles>();
};

// A context that is locked, and whose call is not over.
class OpenContext : public Locked<KernelContextObject> {
 public:
  explicit OpenContext(const OrtKernelContext* handle);
};

}  // namespace ferrule::ort
