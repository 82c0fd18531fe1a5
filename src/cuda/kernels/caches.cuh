// Rotary embeddings, and a decoder's cache of [batch, heads, rows, size].
#pragma once

#include "cuda/kernels/common.cuh"

namespace ferrule::cuda::body {

// Element i of a head whose first 2 * pairs elements are turned.
DEVICE float turned(const float* head, int i, int pairs, bool is_interleaved, const float* cosines, const float* sines,
                    bool are_tables_whole = false) {
  if (i >= 2 * pairs) return head[i];
  const bool is_second = is_interleaved ? i % 2 == 1 : i >= pairs;
  const int distance = is_interleaved ? 1 : pairs;
  const int angle = are_tables_whole ? i : is_interleaved ? i / 2 : i % pairs;
  return head[i] * cosines[angle] + (is_second ? head[i - distance] : -head[i + distance]) * sines[angle];
}

DEVICE void rotate(const RotaryArguments& p) {
  int index = element_of(p.count);
  if (index < 0) return;
  const int i = take(index, p.size);
  const Offsets<5> at = offsets_at(p.heads, index);
  std::int64_t position = p.positions != nullptr ? p.positions[at.of[p.kPositions]] : 0;
  if (p.positions != nullptr && (position < -p.angles || position >= p.angles))
    return report(p.reporter, Fault::kIndex, position, p.angles);
  const int row = static_cast<int>(position < 0 ? position + p.angles : position) * p.pairs;
  p.y[at.of[p.kY] + i] = turned(p.x + at.of[p.kX], i, p.pairs, p.is_interleaved, p.cosines + at.of[p.kCosines] + row,
                                p.sines + at.of[p.kSines] + row, p.are_tables_whole);
}

// The tokens of a sequence before this step, or a number below 0 if its length is wrong. A first prompt may be padded.
DEVICE int held_tokens(const CacheArguments& p, int item) {
  const std::int64_t length = larger<std::int64_t>(std::int64_t{p.last_positions[item]} + 1, p.tokens);
  if (length > p.longest) {
    report(p.reporter, Fault::kLength, length, p.longest);
  } else if (p.pairs > 0 && length > p.angles) {
    report(p.reporter, Fault::kPosition, length - 1, p.angles);
  } else {
    return static_cast<int>(length) - p.tokens;
  }
  return -1;
}

// For a present that is not the past's own memory. A thread has one element of both the keys and the values.
DEVICE void keep_cache(const CacheArguments& p) {
  const int index = element_of(p.count);
  if (index < 0) return;
  const int head = index / (p.rows * p.size);
  const int within = index % (p.rows * p.size);
  const bool is_held = within / p.size < held_tokens(p, head / p.key_heads);
  for (int side = 0; side < 2; ++side) {
    if (p.presents[side] == p.pasts[side]) continue;
    set_real(p.presents[side], p.is_half, index,
             is_held ? real_at(p.pasts[side], p.is_half, head * p.capacity * p.size + within) : 0);
  }
}

// Turns the new queries and keys, and writes the keys and the values after those that are held.
DEVICE void extend_cache(const CacheArguments& p) {
  int index = element_of(p.count);
  if (index < 0) return;
  const int i = take(index, p.size);
  int head = take(index, p.heads + 2 * p.key_heads);
  const int row = index;
  const int token = take(index, p.tokens);
  const int held = held_tokens(p, index);
  if (held < 0) return;

  const int role = head < p.heads ? 0 : 1 + (head - p.heads) / p.key_heads;
  if (role > 0) head = (head - p.heads) % p.key_heads;
  const int angles = (held + token) * p.pairs;
  const float value = turned(p.sources[role] + row * p.source_strides[role] + head * p.size, i, role < 2 ? p.pairs : 0,
                             p.is_interleaved, p.cosines + angles, p.sines + angles);
  if (role == 0) {
    p.queries[(row * p.heads + head) * p.size + i] = value;
  } else {
    set_real(p.presents[role - 1], p.is_half, ((index * p.key_heads + head) * p.rows + held + token) * p.size + i,
             value);
  }
}

}  // namespace ferrule::cuda::body
