// Nodes that run on a provider's registered kernels.
#include "ort/foreign.h"
#include "ort/providers/claimed.h"
#include "ort/providers/schemas.h"
#include "ort/providers/takers.h"

namespace ferrule::ort {
namespace {

Assignment assignment_for(const ProviderInstance& provider, const Node& node, const KernelSignature& kernel) {
  const std::string domain = written_domain(node.domain);
  Assignment where{provider.name, {{node.name, node.op_type, domain == kChannelsLastDomain ? "" : domain}}};
  const auto memory_of = [&](const std::map<size_t, OrtMemType>& memories, size_t index) {
    return memory_at(memories, index) == OrtMemType::Default ? provider.memory.get() : nullptr;
  };
  for (size_t index = 0; index < node.inputs().size(); ++index)
    where.inputs.push_back(memory_of(kernel.input_memories, index));
  for (size_t index = 0; index < node.outputs().size(); ++index)
    where.outputs.push_back(memory_of(kernel.output_memories, index));
  return where;
}

// Sessions do not share what a provider packs, so it gets no cache.
void offer_constants(const ProviderInstance& provider, OrtKernelImpl* impl, ForeignKernel& kernel) {
  if (impl->PrePackWeight == nullptr) return;
  OrtAllocator* allocator =
      provider.memory ? provider.memory->allocator().get() : built_in_allocator(OrtAllocatorType::Device);
  for (size_t index = 0; index < kernel.info().inputs.size(); ++index) {
    const OrtValue* constant = kernel.info().inputs[index].constant_handle;
    if (constant == nullptr) continue;
    bool is_packed = false;
    provider.call("pack a weight", [&] {
      return impl->PrePackWeight(impl, constant, static_cast<int>(index), allocator, nullptr, &is_packed);
    });
    if (is_packed) kernel.forget_constant(index);
  }
}

void make_kernel(const ProviderInstance& provider, const RegisteredKernel& registered, Node& node,
                 const Assignment& where, Uploads& uploads) {
  const std::scoped_lock lock(provider_lock());
  node.attributes = attributes_with_defaults(node);
  const auto kernel = std::make_shared<ForeignKernel>(node, provider.host, where, since_version(node), uploads);
  OrtKernelImpl* made = nullptr;
  provider.call("make its kernel", [&] {
    OrtStatus* status = registered.create(registered.state, kernel->info_handle(), &made);
    if (status == nullptr && (made == nullptr || made->Compute == nullptr)) refuse("it gave none");
    return status;
  });
  kernel->set_kernel(
      [impl = owned(made, provider.ep), name = provider.name](OrtKernelContext* context) {
        call_provider(name, "run", [&] { return impl->Compute(impl.get(), context); });
      },
      registered.signature->aliases);
  offer_constants(provider, made, *kernel);
  node.op = kernel;
}

}  // namespace

void take_kernel_nodes(const std::shared_ptr<const ProviderInstance>& provider, const std::vector<Claim>& claims,
                       const std::shared_ptr<Uploads>& uploads) {
  for (const Claim& found : claims) {
    if (found.kernel == nullptr) continue;
    Node& node = *found.nodes.front();
    const auto claimed = std::make_shared<Claimed>(node, assignment_for(*provider, node, *found.kernel->signature));
    claimed->make_kernel = [provider, uploads, registered = *found.kernel](Node& taken, const Assignment& where) {
      make_kernel(*provider, registered, taken, where, *uploads);
    };
    claim(node, claimed);
  }
}

}  // namespace ferrule::ort
