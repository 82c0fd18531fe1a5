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
#pragma once

#include <cstddef>

namespace ferrule::scaled_attention {

// The positions of the inputs, and then the result.
enum Role : std::size_t { kQuery, kKey, kValue, kMask, kInnerMask, kKeep, kResult, kRoles };

}  // namespace ferrule::scaled_attention
