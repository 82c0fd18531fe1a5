// A software model of Intel's matrix unit, on which its kernels are tested on any processor. See amx-inl.h.
#pragma once

#include <cstddef>

#include "kernels/isa.h"

namespace ferrule::kernels {

constexpr int64_t kAmxRows = 16;
constexpr int64_t kAmxRowBytes = 64;
constexpr int64_t kAmxTileBytes = kAmxRows * kAmxRowBytes;

class AmxModel {
 public:
  template <int kTile>
  void zero() {
    tile<kTile>() = {};
  }
  template <int kTile>
  void load(const void* from, int64_t stride = kAmxRowBytes) {
    copy_rows(from, stride, tile<kTile>().bytes, kAmxRowBytes);
  }
  template <int kTile>
  void stream(const void* from, int64_t stride = kAmxRowBytes) {
    load<kTile>(from, stride);
  }
  template <int kTile>
  void store(void* to, int64_t stride = kAmxRowBytes) {
    copy_rows(tile<kTile>().bytes, kAmxRowBytes, to, stride);
  }
  // In float32, sums[m][n] += rows[m][2k + i] * weights[k][2n + i], for 16 values of k and 2 of i.
  template <int kSums, int kRows, int kWeights>
  void multiply_bfloat16() {
    static_assert(kSums != kRows && kSums != kWeights && kRows != kWeights);
    add_bfloat16_products(tile<kRows>(), tile<kWeights>(), tile<kSums>());
  }
  // In int32, sums[m][n] += rows[m][4k + i] * weights[k][4n + i], for unsigned rows and signed weights.
  template <int kSums, int kRows, int kWeights>
  void multiply_bytes() {
    static_assert(kSums != kRows && kSums != kWeights && kRows != kWeights);
    add_byte_products(tile<kRows>(), tile<kWeights>(), false, tile<kSums>());
  }
  // The same for signed rows and unsigned weights.
  template <int kSums, int kRows, int kWeights>
  void multiply_signed_rows() {
    static_assert(kSums != kRows && kSums != kWeights && kRows != kWeights);
    add_byte_products(tile<kRows>(), tile<kWeights>(), true, tile<kSums>());
  }

 private:
  struct Tile {
    std::byte bytes[kAmxTileBytes];
  };

  template <int kTile>
  Tile& tile() {
    static_assert(kTile >= 0 && kTile < 8);
    return tiles_[kTile];
  }

  static void copy_rows(const void* from, int64_t from_stride, void* to, int64_t to_stride);
  static void add_bfloat16_products(const Tile& rows, const Tile& weights, Tile& sums);
  static void add_byte_products(const Tile& rows, const Tile& weights, bool has_signed_rows, Tile& sums);

  Tile tiles_[8]{};
};

}  // namespace ferrule::kernels
