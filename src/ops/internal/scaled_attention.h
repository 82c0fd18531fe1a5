// ScaledAttention(Q, K, V, mask, inner_mask, keep) is what recognize() makes of spelled-out attention:
//
//   product = MatMul(Transpose(Q, q_perm), Transpose(K, k_perm)) * scale
//   weights = Softmax(Where(keep, product, 0) + mask, axis = -1)
//   result = Transpose(MatMul(weights, Transpose(V, v_perm)), out_perm)
//
// Everything broadcasts as it always does. The last three inputs are optional, and an absent permutation is the
// identity. With zero_nan_rows, a row of weights that is NaN, as when every key is masked by -inf, gives zeros.
//
// With an inner_mask whose last size is w, the mask of key i * w + j is mask[..., i] + inner_mask[..., j].
//
// With `group`, each matrix of K and V counts as repeated that many times along the last axis of their batch.
#pragma once

#include "graph/attributes.h"

namespace ferrule::scaled_attention {

// The positions of the inputs, and then the result.
enum Role : std::size_t { kQuery, kKey, kValue, kMask, kInnerMask, kKeep, kResult, kRoles };

// Splits the last axis of a batch into groups, within which the keys and the values stay. Each role has its strides.
void split_groups(int64_t group, Ints& batch, std::vector<Ints>& strides);

}  // namespace ferrule::scaled_attention
