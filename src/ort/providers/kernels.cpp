#include "ort/providers/kernels.h"

#include <array>

#include "ops/table.h"
#include "ort/dense.h"
#include "ort/graphs/view.h"
#include "ort/providers/schemas.h"
#include "ort/structs.h"

namespace ferrule::ort {
namespace {

struct BuilderObject : Object<OrtKernelDefBuilder, HandleKind::KernelDefBuilder>, KernelSignature {
  Mutex mutex;
};
using Builder = Locked<BuilderObject>;
using Definition = Pin<KernelDefObject>;

// An OrtDataType is the address of the entry with its type's number.
constexpr std::array<char, 64> kDataTypes{};

DType dtype_at(const OrtDataType* type) {
  const std::uintptr_t number =
      reinterpret_cast<std::uintptr_t>(type) - reinterpret_cast<std::uintptr_t>(kDataTypes.data());
  if (number >= kDataTypes.size()) refuse("expected an OrtDataType from GetTensorDataType");
  return static_cast<DType>(number);
}

// A constraint has the name of a type in the schema, or of one operand. The first operand that it covers decides.
bool meets(const Node& node, const Schema& schema, const std::string& constraint, DTypeSet allowed) {
  const auto first_of = [&](const std::vector<Schema::Operand>& formals,
                            const std::vector<EdgePtr>& edges) -> const Edge* {
    for (size_t index = 0; index < std::min(formals.size(), edges.size()); ++index) {
      const bool is_covered = formals[index].type == constraint || formals[index].name == constraint;
      if (is_covered && edges[index] && !edges[index]->name.empty()) return edges[index].get();
    }
    return nullptr;
  };
  const Edge* edge = first_of(schema.inputs, node.inputs());
  if (edge == nullptr) edge = first_of(schema.outputs, node.outputs());
  return edge == nullptr || allowed.contains(edge->fact.dtype);
}

bool fits(const KernelSignature& kernel, const Node& node) {
  const int version = since_version(node);
  // A kernel without a last version is not taken to know later changes of its operator.
  const bool knows_version =
      kernel.first_version == version ||
      (kernel.first_version < version && version <= kernel.last_version && kernel.last_version != INT32_MAX);
  if (!knows_version || kernel.domain != written_domain(node.domain)) return false;
  const Schema* schema = schema_of(node);
  return schema == nullptr || std::ranges::all_of(kernel.constraints, [&](const auto& entry) {
           return meets(node, *schema, entry.first, entry.second);
         });
}

std::vector<std::pair<size_t, size_t>> index_pairs(const int* inputs, const int* outputs, size_t count) {
  std::vector<std::pair<size_t, size_t>> pairs;
  for (size_t index = 0; index < count; ++index) {
    const int input = required(inputs, "the array of inputs")[index];
    const int output = required(outputs, "the array of outputs")[index];
    if (input < 0 || output < 0) refuse("an index is negative");
    pairs.emplace_back(output, input);
  }
  return pairs;
}

}  // namespace

OrtMemType memory_at(const std::map<size_t, OrtMemType>& memories, size_t index) {
  const auto found = memories.find(index);
  return found != memories.end() ? found->second : OrtMemType::Default;
}

const RegisteredKernel* KernelRegistryObject::find(const Node& node) {
  const auto is_tensor = [](const EdgePtr& edge) { return !edge || edge->name.empty() || edge->fact.is_tensor(); };
  if (!std::ranges::all_of(node.inputs(), is_tensor) || !std::ranges::all_of(node.outputs(), is_tensor)) return nullptr;
  const std::scoped_lock lock(mutex);
  for (auto [entry, end] = kernels.equal_range(node.op_type); entry != end; ++entry) {
    if (fits(*entry->second.signature, node)) return &entry->second;
  }
  return nullptr;
}

void CreateKernelRegistry(OrtKernelRegistry** out) {
  publish(out, std::make_shared<KernelRegistryObject>());
}

void ReleaseKernelRegistry(OrtKernelRegistry* registry) {
  release<KernelRegistryObject>(registry);
}

void KernelRegistry_AddKernel(OrtKernelRegistry* handle, const OrtKernelDef* definition, OrtKernelCreateFunc create,
                              void* state) {
  if (create == nullptr) refuse_null("the function that makes the kernel");
  const std::shared_ptr<KernelDefObject> signature = Definition(definition).share();
  const Locked<KernelRegistryObject> registry(handle);
  registry->kernels.emplace(signature->op_type,
                            RegisteredKernel{signature, registry->lent.lend(signature), create, state});
}

void ReleaseKernelImpl(OrtKernelImpl* kernel) {
  if (handles::is_handle(kernel)) refuse("expected an OrtKernelImpl, found a handle");
  if (kernel != nullptr && kernel->Release != nullptr) kernel->Release(kernel);
}

void GetTensorDataType(ONNXTensorElementDataType type, const OrtDataType** out) {
  result(out) = reinterpret_cast<const OrtDataType*>(&kDataTypes.at(static_cast<size_t>(dtype_from(type))));
}

void CreateKernelDefBuilder(OrtKernelDefBuilder** out) {
  publish(out, std::make_shared<BuilderObject>());
}

void ReleaseKernelDefBuilder(OrtKernelDefBuilder* builder) {
  release<BuilderObject>(builder);
}

void KernelDefBuilder_SetOperatorType(OrtKernelDefBuilder* builder, const char* op_type) {
  Builder(builder)->op_type = required(op_type, "the operator");
}

void KernelDefBuilder_SetDomain(OrtKernelDefBuilder* builder, const char* domain) {
  Builder(builder)->domain = written_domain(foreign_domain(required(domain, "the domain")));
}

void KernelDefBuilder_SetSinceVersion(OrtKernelDefBuilder* handle, int first, int last) {
  if (first < 1 || last < first)
    refuse(format_text("expected a range of versions from 1 on, found {} to {}", first, last));
  const Builder builder(handle);
  builder->first_version = first;
  builder->last_version = last;
}

void KernelDefBuilder_SetExecutionProvider(OrtKernelDefBuilder* builder, const char* provider) {
  Builder(builder)->provider = required(provider, "the provider");
}

void KernelDefBuilder_SetInputMemType(OrtKernelDefBuilder* builder, size_t index, OrtMemType memory) {
  Builder(builder)->input_memories[index] = memory;
}

void KernelDefBuilder_SetOutputMemType(OrtKernelDefBuilder* builder, size_t index, OrtMemType memory) {
  Builder(builder)->output_memories[index] = memory;
}

void KernelDefBuilder_AddTypeConstraint(OrtKernelDefBuilder* builder, const char* name, const OrtDataType* const* types,
                                        size_t count) {
  DTypeSet allowed;
  for (const OrtDataType* type : array(types, count, "the array of types")) allowed = allowed | dtype_at(type);
  Builder(builder)->constraints[required(name, "the name")] = allowed;
}

void KernelDefBuilder_AddInputOutputAliases(OrtKernelDefBuilder* builder, const int* inputs, const int* outputs,
                                            size_t count) {
  const auto pairs = index_pairs(inputs, outputs, count);
  Builder(builder)->aliases.insert(pairs.begin(), pairs.end());
}

// These only allow an output to reuse an input's memory.
void KernelDefBuilder_AddInputOutputMutableAliases(OrtKernelDefBuilder* builder, const int* inputs, const int* outputs,
                                                   size_t count) {
  check_handle<BuilderObject>(builder);
  index_pairs(inputs, outputs, count);
}

void KernelDefBuilder_Build(OrtKernelDefBuilder* builder, OrtKernelDef** out) {
  publish(out, std::make_shared<KernelDefObject>(*Builder(builder)));
}

void ReleaseKernelDef(OrtKernelDef* definition) {
  release<KernelDefObject>(definition);
}

const char* KernelDef_GetOperatorType(const OrtKernelDef* definition) {
  return Definition(definition)->op_type.c_str();
}

const char* KernelDef_GetDomain(const OrtKernelDef* definition) {
  return Definition(definition)->domain.c_str();
}

const char* KernelDef_GetExecutionProvider(const OrtKernelDef* definition) {
  return Definition(definition)->provider.c_str();
}

void KernelDef_GetSinceVersion(const OrtKernelDef* handle, int* first, int* last) {
  const Definition definition(handle);
  result(first) = definition->first_version;
  result(last) = definition->last_version;
}

void KernelDef_GetInputMemType(const OrtKernelDef* definition, size_t index, OrtMemType* out) {
  result(out) = memory_at(Definition(definition)->input_memories, index);
}

void KernelDef_GetOutputMemType(const OrtKernelDef* definition, size_t index, OrtMemType* out) {
  result(out) = memory_at(Definition(definition)->output_memories, index);
}

}  // namespace ferrule::ort
