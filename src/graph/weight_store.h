// Weights that a process holds once, however many nodes, Programs and sessions use them.
#pragma once

#include <memory>
#include <stop_token>
#include <string>
#include <vector>

#include "base/memory.h"
#include "graph/graph.h"
#include "graph/weight_slabs.h"

namespace ferrule {

// Says what some packed bytes are. Equal keys must give equal bytes, in any session.
struct WeightKey {
  // Everything that the bytes are made from.
  std::vector<Weight> weights;
  // How: the layout, the instruction set or panel width, and every number that goes in. Such as "dense 16 0.125".
  std::string form;
};

// One load's way into the process's table of packed weights. The table holds weak references, so a weight goes when
// its last user does. Several threads may use a store at once, and the child of a fork() may use its parent's table.
class WeightStore {
 public:
  // New weights lie together, in the order in which they are packed. Cancelling the graph's load stops the packing.
  explicit WeightStore(Graph& graph);
  // Each new weight has pages of its own.
  WeightStore();

  // Gives the `count` elements that `key` stands for. If the process does not have them, it calls `fill` with zeroed
  // memory, aligned to kAlignment; if another thread is doing that, it waits. The result may outlive the store, and
  // counts once against the memory limit that was in force when the store was made, whoever filled it.
  template <class T = float>
  std::shared_ptr<const T> find_or_pack(const WeightKey& key, int64_t count,
                                        FunctionRef<void(std::type_identity_t<T>*)> fill) {
    return std::static_pointer_cast<const T>(find_or_pack_bytes(key,
                                                                static_cast<size_t>(checked_multiply(count, sizeof(T))),
                                                                [&](void* memory) { fill(static_cast<T*>(memory)); }));
  }

 private:
  std::shared_ptr<const void> find_or_pack_bytes(const WeightKey& key, size_t bytes, FunctionRef<void(void*)> fill);

  WeightSlabs slabs_;
  std::shared_ptr<MemoryBudget> budget_;
  std::stop_token stop_;
};

// The weight as a tensor that no longer depends on its file, and must not be written. A large one is in the store.
Tensor shared_tensor(const Weight& weight);

}  // namespace ferrule
