// The kernels that a provider registers, one for each operator, range of versions and set of types.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "base/dtype.h"
#include "graph/graph.h"
#include "ort/handles.h"

namespace ferrule::ort {

struct KernelSignature {
  std::string op_type;
  std::string domain;
  std::string provider;
  int first_version = 1;
  int last_version = INT32_MAX;
  std::map<std::string, DTypeSet> constraints;
  // By position. The others lie in the device's memory.
  std::map<size_t, OrtMemType> input_memories;
  std::map<size_t, OrtMemType> output_memories;
  // For an output, the input whose elements it is.
  std::map<size_t, size_t> aliases;
};

// It never changes once it is made.
struct KernelDefObject : Object<OrtKernelDef, HandleKind::KernelDef>, KernelSignature {
  explicit KernelDefObject(const KernelSignature& signature) : KernelSignature(signature) {}
};

struct RegisteredKernel {
  std::shared_ptr<const KernelDefObject> signature;
  const OrtKernelDef* handle = nullptr;
  OrtKernelCreateFunc create = nullptr;
  void* state = nullptr;
};

struct KernelRegistryObject : Object<OrtKernelRegistry, HandleKind::KernelRegistry> {
  // Null where none fits the node's version and types.
  const RegisteredKernel* find(const Node& node);

  Mutex mutex;
  std::multimap<std::string, RegisteredKernel> kernels;  // by operator
  LentHandles lent;
};

OrtMemType memory_at(const std::map<size_t, OrtMemType>& memories, size_t index);

}  // namespace ferrule::ort
