#pragma once

#include <bit>
#include <cstdint>
#include <vector>

namespace ferrule {

// A hash table of positions in a list that its user keeps, for keys that are looked up far more often than added.
class HashSlots {
 public:
  static constexpr std::int64_t kEmpty = -1;

  // It stays at most a quarter full, so that most searches end at their first slot.
  explicit HashSlots(std::size_t most_keys = 0)
      : slots_(std::bit_ceil(4 * most_keys + 2), kEmpty), shift_(64 - std::countr_zero(slots_.size())) {}

  // The position for which `is_key` holds, or kEmpty.
  template <class IsKey>
  std::int64_t find(std::uint64_t hash, const IsKey& is_key) const {
    return slots_[place(hash, is_key)];
  }
  // The same, to be set.
  template <class IsKey>
  std::int64_t& slot(std::uint64_t hash, const IsKey& is_key) {
    return slots_[place(hash, is_key)];
  }

 private:
  template <class IsKey>
  std::size_t place(std::uint64_t hash, const IsKey& is_key) const {
    // 2^64 over the golden ratio spreads consecutive numbers evenly. Floats differ only in their high bits.
    std::size_t at = (hash ^ hash >> 32U) * 0x9E3779B97F4A7C15U >> shift_;
    while (slots_[at] != kEmpty && !is_key(slots_[at])) at = (at + 1) & (slots_.size() - 1);
    return at;
  }

  std::vector<std::int64_t> slots_;
  int shift_;
};

}  // namespace ferrule
