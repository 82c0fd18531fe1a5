// What the rewrites and the steps of the CPU backend share.
#pragma once

#include "cpu/machine.h"
#include "cpu/operators/operators.h"
#include "cpu/weight_reader.h"
#include "exec/backend.h"
#include "graph/weight_store.h"

namespace ferrule::cpu {

struct Lowering {
  Machine machine;
  WeightStore& weights;
  WeightReader& reader;
  Workers& workers;  // for packing
};

using Tuned = std::shared_ptr<const TunedOperator>;

// The float32 kernels add a partial sum for each 384 of the depth. Past this depth, the rounding of those additions
// could pass 1e-4 of the result, so the plain kernel, which sums in doubles, takes the product.
constexpr int64_t kDeepestProduct = int64_t{1} << 20;

inline bool is_float(const EdgePtr& edge) {
  return edge && edge->fact.dtype == DType::Float32;
}

// What a table has for a standard node's operator.
template <class Entry, size_t kCount>
std::optional<Entry> named(const Node& node, const std::pair<std::string_view, Entry> (&table)[kCount]) {
  return node.domain.empty() ? look_up(table, node.op_type) : std::nullopt;
}

// These three never read a constant's elements.
inline Shape shape_of(const EdgePtr& constant) {
  return constant->fact.shape().value();
}
inline bool is_filled_constant(const EdgePtr& edge) {
  return edge && edge->is_constant() && shape_of(edge).element_count() > 0;
}
inline bool is_float_constant(const EdgePtr& edge) {
  return is_float(edge) && is_filled_constant(edge);
}

}  // namespace ferrule::cpu
