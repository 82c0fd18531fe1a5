// Where packed weights live.
#pragma once

#include <map>
#include <memory>
#include <string>

#include "graph/graph.h"

namespace ferrule::cpu {

// Lays packed weights one after another in large slabs, in the order of the steps. A run then reads them as one stream,
// from huge pages.
class WeightStore {
 public:
  explicit WeightStore(Graph& graph);

  // Uninitialised.
  template <class T = float>
  std::shared_ptr<T> allocate(int64_t count) {
    return std::static_pointer_cast<T>(allocate_bytes(static_cast<size_t>(count) * sizeof(T)));
  }

  // Calls `pack` unless this constant has been packed in this form already, as a layer that is used twice has.
  std::shared_ptr<float> pack_once(const EdgePtr& constant, const std::string& form, int64_t count,
                                   FunctionRef<void(float*)> pack);

 private:
  std::shared_ptr<void> allocate_bytes(size_t bytes);

  size_t expected_bytes_ = 0;
  std::shared_ptr<void> slab_;
  size_t slab_bytes_ = 0;
  size_t used_bytes_ = 0;
  // Weak, so that a constant is freed once it is packed.
  std::map<std::weak_ptr<Edge>, std::map<std::string, std::shared_ptr<float>>, std::owner_less<>> packed_;
};

}  // namespace ferrule::cpu
