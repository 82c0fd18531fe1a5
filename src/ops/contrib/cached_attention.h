// GroupQueryAttention appends to a cache and attends to it. The other operators with such a cache expand into
// CachedAttention, which is the same with a few more inputs.
#pragma once

#include <cstddef>

namespace ferrule::contrib::cached_attention {

constexpr const char* kName = "CachedAttention";

enum Input : std::size_t {
  kQuery,
  kKey,
  kValue,
  kPastKey,
  kPastValue,
  kLastPositions,
  kTotal,
  kCosines,
  kSines,
  kPositions,
  kBias,
  kSinks,
  kKeyScale,
  kValueScale,
  kQueryNorm,
  kKeyNorm,
  kQueryLengths,
  // SparseAttention's layouts, with the attribute sparse_block_size.
  kBlockRows,
  kBlockColumns,
  // MultiHeadAttention's cache_indirection.
  kBeams,
  kInputCount,
};

enum Output : std::size_t { kResult, kPresentKey, kPresentValue, kScores };

}  // namespace ferrule::contrib::cached_attention
