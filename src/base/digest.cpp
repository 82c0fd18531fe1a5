#include "base/digest.h"

#include <algorithm>
#include <array>
#include <functional>
#include <random>

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace ferrule {

Digest digest_of(std::span<const std::byte> bytes) {
  static const auto secret = [] {
    std::array<unsigned, XXH3_SECRET_DEFAULT_SIZE / sizeof(unsigned)> words{};
    std::random_device device;
    std::ranges::generate(words, std::ref(device));
    return words;
  }();
  const XXH128_hash_t hash = XXH3_128bits_withSecret(bytes.data(), bytes.size(), secret.data(), sizeof(secret));
  return {hash.low64, hash.high64};
}

}  // namespace ferrule
