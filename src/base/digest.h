#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>
#include <span>

namespace ferrule {

// 128 bits that stand for some bytes. Digests mean nothing outside the process and its forks: they are keyed with a
// random secret, so that nobody can prepare two files with one digest.
struct Digest {
  std::uint64_t low = 0;
  std::uint64_t high = 0;

  auto operator<=>(const Digest&) const = default;
};

Digest digest_of(std::span<const std::byte> bytes);

inline Digest digest_of(std::span<const Digest> parts) {
  return digest_of(std::as_bytes(parts));
}

}  // namespace ferrule
