#include "ops/nn/cache.h"

#include <cmath>

#include "base/convert.h"

namespace ferrule {
namespace {

constexpr int kMiddleOfFourBits = 8;

// NaN gives the lowest code.
int code_of(float value, float scale, int middle) {
  const float steps = std::nearbyint(scale != 0 ? value / scale : 0);
  return steps > static_cast<float>(-middle) ? static_cast<int>(std::min(steps, static_cast<float>(middle - 1)))
                                             : -middle;
}

}  // namespace

CachedHeads CachedHeads::first(int64_t tokens) const {
  CachedHeads part = *this;
  part.length = tokens;
  return part;
}

int64_t CachedHeads::holder(int64_t item, int64_t token) const {
  return token < beams.tokens ? item - item % beams.width + beams.origins[item * beams.stride + token] : item;
}

void CachedHeads::read(int64_t item, int64_t head, int64_t first_token, int64_t tokens, float* to) const {
  for (int64_t token = first_token; token < first_token + tokens; ++token, to += width()) {
    std::byte* row = address(holder(item, token), head, token);
    if (scales == nullptr) {
      convert({dtype, {size}, row}, {DType::Float32, {size}, to});
    } else if (dtype == DType::Int8) {
      for (int64_t i = 0; i < size; ++i) to[i] = static_cast<float>(static_cast<std::int8_t>(row[i])) * scale(head, i);
    } else {
      for (int64_t i = 0; i < 2 * size; ++i) {
        const int code = static_cast<int>(row[i / 2] >> (i % 2 * 4)) & 15;
        to[i] = static_cast<float>(code - kMiddleOfFourBits) * scale(head, i);
      }
    }
  }
}

void CachedHeads::write(int64_t item, int64_t head, int64_t token, const float* from) const {
  std::byte* row = address(item, head, token);
  if (dtype == DType::Float32) return copy_elements(dtype, from, row, size);
  if (scales == nullptr) return convert({DType::Float32, {size}, const_cast<float*>(from)}, {dtype, {size}, row});
  const auto nibble = [&](int64_t i) {
    return code_of(from[i], scale(head, i), kMiddleOfFourBits) + kMiddleOfFourBits;
  };
  for (int64_t i = 0; i < size; ++i) {
    row[i] = static_cast<std::byte>(dtype == DType::Int8 ? code_of(from[i], scale(head, i), 128)
                                                         : nibble(2 * i) + 16 * nibble(2 * i + 1));
  }
}

Tensor widened(const CachedHeads& heads) {
  Tensor tensor = allocate_tensor(DType::Float32, {heads.batch, heads.count, heads.length, heads.width()});
  for (int64_t index = 0; tensor.size() > 0 && index < heads.batch * heads.count; ++index) {
    heads.read(index / heads.count, index % heads.count, 0, heads.length,
               tensor.data<float>() + index * heads.length * heads.width());
  }
  return tensor;
}

}  // namespace ferrule
