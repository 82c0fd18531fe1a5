#include "cpu/weights.h"

#include <unordered_set>

#include "base/memory.h"

namespace ferrule::cpu {

WeightStore::WeightStore(Graph& graph) {
  std::unordered_set<const Edge*> seen;
  for_each_node(graph, [&](Node& node) {
    // An embedding table is large, and is used as it is.
    if (node.is("Gather")) return;
    for (const EdgePtr& input : node.inputs()) {
      if (input && input->constant() != nullptr && seen.insert(input.get()).second) {
        expected_bytes_ += input->constant()->byte_size();
      }
    }
  });
}

std::shared_ptr<void> WeightStore::allocate_bytes(size_t bytes) {
  constexpr size_t kSmallestSlab = size_t{64} << 10;
  constexpr size_t kLargestSlab = size_t{64} << 20;
  bytes = (bytes + kAlignment - 1) / kAlignment * kAlignment;
  if (!slab_ || used_bytes_ + bytes > slab_bytes_) {
    slab_bytes_ = std::max(bytes, std::clamp(expected_bytes_, kSmallestSlab, kLargestSlab));
    slab_ = allocate_buffer(slab_bytes_);
    used_bytes_ = 0;
  }
  expected_bytes_ -= std::min(bytes, expected_bytes_);
  used_bytes_ += bytes;
  return {slab_, static_cast<std::byte*>(slab_.get()) + used_bytes_ - bytes};
}

std::shared_ptr<float> WeightStore::pack_once(const EdgePtr& constant, const std::string& form, int64_t count,
                                              FunctionRef<void(float*)> pack) {
  std::shared_ptr<float>& packed = packed_[constant][form];
  if (!packed) {
    packed = allocate(count);
    pack(packed.get());
  }
  return packed;
}

}  // namespace ferrule::cpu
