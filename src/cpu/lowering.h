// What the rewrites and the steps of the CPU backend share.
#pragma once

#include "cpu/machine.h"
#include "cpu/weights.h"
#include "exec/backend.h"
#include "graph/query.h"

namespace ferrule::cpu {

// The domain of a convolution or a pool whose input and output have their channels last. Only a tuned step can run it.
constexpr std::string_view kChannelsLast = "ferrule.channels_last";

struct Lowering {
  Machine machine;
  WeightStore weights;
};

using Tuned = std::shared_ptr<const TunedOperator>;

inline bool is_tuned(const Node& node) {
  return dynamic_cast<const TunedOperator*>(node.op.get()) != nullptr;
}

inline bool is_float(const EdgePtr& edge) {
  return edge && edge->fact.dtype == DType::Float32;
}

// What a table has for the node's operator.
template <class Function, size_t kCount>
std::optional<Function> named(const Node& node, const std::pair<std::string_view, Function> (&table)[kCount]) {
  for (const auto& [name, function] : table) {
    if (node.is(name)) return function;
  }
  return std::nullopt;
}

// Null unless the edge is a float32 constant with elements.
inline const Tensor* float_constant(const EdgePtr& edge) {
  return is_float(edge) && edge->constant() != nullptr && edge->constant()->size() > 0 ? edge->constant() : nullptr;
}

// The permutation that moves the channels from the second axis to the last.
inline Ints to_channels_last(size_t rank) {
  Ints perm{0};
  for (size_t axis = 2; axis < rank; ++axis) perm.push_back(static_cast<int64_t>(axis));
  perm.push_back(1);
  return perm;
}

inline Ints to_channels_first(size_t rank) {
  return inverse(to_channels_last(rank));
}

}  // namespace ferrule::cpu
