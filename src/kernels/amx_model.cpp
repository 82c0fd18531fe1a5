#include "kernels/amx_model.h"

#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

namespace ferrule::kernels {
namespace {

template <class T>
using Rows = std::array<std::array<T, kAmxRowBytes / sizeof(T)>, kAmxRows>;

// The unit ignores the thread's floating-point mode, and always treats subnormal numbers as zero.
float flushed(float value) {
  return std::abs(value) < std::numeric_limits<float>::min() ? std::copysign(0.0F, value) : value;
}

Rows<float> widened_halves(const Rows<std::uint16_t>& halves, size_t parity) {
  Rows<float> floats;
  for (size_t row = 0; row < floats.size(); ++row) {
    for (size_t i = 0; i < floats[row].size(); ++i) {
      floats[row][i] = flushed(std::bit_cast<float>(std::uint32_t{halves[row][2 * i + parity]} << 16U));
    }
  }
  return floats;
}

}  // namespace

void AmxModel::copy_rows(const void* from, int64_t from_stride, void* to, int64_t to_stride) {
  for (int64_t row = 0; row < kAmxRows; ++row) {
    std::memcpy(static_cast<std::byte*>(to) + row * to_stride, static_cast<const std::byte*>(from) + row * from_stride,
                kAmxRowBytes);
  }
}

// As TDPBF16PS does, this sums the even and the odd products apart, adds the two, and adds that to the tile.
void AmxModel::add_bfloat16_products(const Tile& rows, const Tile& weights, Tile& sums) {
  std::array<Rows<float>, 2> halves{};
  for (size_t parity = 0; parity < halves.size(); ++parity) {
    const Rows<float> a = widened_halves(std::bit_cast<Rows<std::uint16_t>>(rows), parity);
    const Rows<float> b = widened_halves(std::bit_cast<Rows<std::uint16_t>>(weights), parity);
    for (size_t m = 0; m < a.size(); ++m) {
      for (size_t k = 0; k < b.size(); ++k) {
        for (size_t n = 0; n < b[k].size(); ++n) halves[parity][m][n] += a[m][k] * b[k][n];
      }
    }
  }
  auto totals = std::bit_cast<Rows<float>>(sums);
  for (size_t m = 0; m < totals.size(); ++m) {
    for (size_t n = 0; n < totals[m].size(); ++n) {
      totals[m][n] = flushed(flushed(totals[m][n]) + flushed(halves[0][m][n] + halves[1][m][n]));
    }
  }
  sums = std::bit_cast<Tile>(totals);
}

void AmxModel::add_byte_products(const Tile& rows, const Tile& weights, bool has_signed_rows, Tile& sums) {
  const auto a = std::bit_cast<Rows<std::uint8_t>>(rows);
  const auto b = std::bit_cast<Rows<std::uint8_t>>(weights);
  const auto number = [](std::uint8_t byte, bool is_signed) {
    return is_signed && byte >= 128 ? byte - 256 : int{byte};
  };
  auto totals = std::bit_cast<Rows<std::uint32_t>>(sums);
  for (size_t m = 0; m < totals.size(); ++m) {
    for (size_t k = 0; k < b.size(); ++k) {
      for (size_t i = 0; i < b[k].size(); ++i) {
        totals[m][i / 4] += static_cast<std::uint32_t>(number(a[m][4 * k + i % 4], has_signed_rows) *
                                                       number(b[k][i], !has_signed_rows));
      }
    }
  }
  sums = std::bit_cast<Tile>(totals);
}

}  // namespace ferrule::kernels
