// Unsigned integers of 2, 4 or 8 bits, packed into bytes from the low bits up.
#pragma once

#include "base/checked.h"

namespace ferrule::contrib {

class PackedBits {
 public:
  explicit PackedBits(int64_t bits) : bits_(bits) {
    if (bits != 2 && bits != 4 && bits != 8) unsupported("bits must be 2, 4 or 8, found {}", bits);
  }

  int64_t per_byte() const { return 8 / bits_; }
  // The zero point where a model gives none.
  int middle() const { return 1 << (bits_ - 1); }

  int at(const std::uint8_t* bytes, int64_t index) const {
    const int64_t bit = index * bits_;
    return (bytes[bit >> 3] >> (bit & 7)) & ((1 << bits_) - 1);
  }

 private:
  int64_t bits_;
};

inline void check_block_size(int64_t size) {
  require(size >= 16 && size <= INT32_MAX && (size & (size - 1)) == 0,
          "block_size must be a power of 2, and at least 16, found {}", size);
}

}  // namespace ferrule::contrib
