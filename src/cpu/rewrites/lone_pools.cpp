// A pool that no other NHWC node touches runs on the channels where they are:
//
//   Transpose -> NhwcMaxPool -> Transpose    becomes    MaxPool
#include "cpu/operators/nhwc.h"
#include "cpu/rewrites/building.h"

namespace ferrule::cpu {
namespace {

enum : passes::Capture { kImage, kBefore, kPool };

bool is_pool(const Node& node) {
  return is_internal(node, kNhwcMaxPool) || is_internal(node, kNhwcAveragePool);
}

bool changes_layout_and_back(Match& match) {
  const size_t rank = rank_of(match[kPool]).value_or(0);
  return rank >= 3 && match.node(kBefore).attributes.integers("perm") == to_nhwc(rank) &&
         match.root->attributes.integers("perm") == to_nchw(rank);
}

EdgePtr add_pool(const Match& match, const Builder& add) {
  const Node& pool = match.node(kPool);
  Node& added = add.node(is_internal(pool, kNhwcMaxPool) ? "MaxPool" : "AveragePool", {match[kImage]}, pool.attributes);
  added.name = pool.name;
  return added.output();
}

}  // namespace

Rewrites lone_pool_rewrites() {
  const Pattern pool = op_where(is_pool, {op("Transpose", {any(kImage)}).as(kBefore).shared()}).as(kPool);
  return {{op("Transpose", {pool}), changes_layout_and_back, add_pool, "pool without Transposes",
           "its Transposes do more than change the layout"}};
}

}  // namespace ferrule::cpu
