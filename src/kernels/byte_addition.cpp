#include <algorithm>
#include <cmath>
#include <vector>

#include "kernels/integer_sums.h"

namespace ferrule::kernels {
namespace {

struct Pair {
  float a;  // less its zero point
  float b;
  float steps;
};

// Both ways to compute a sum are within 2^-10 of the truth, so they can differ only for these pairs.
std::vector<Pair> near_ties(ByteScale a, ByteScale b, ByteScale result) {
  std::vector<Pair> pairs;
  for (int left = -a.zero_point; left < 256 - a.zero_point; ++left) {
    const float real = static_cast<float>(left) * a.scale;
    for (int right = 0; right < 256; ++right) {
      const float steps = (real + static_cast<float>(right - b.zero_point) * b.scale) / result.scale;
      const float code = steps + static_cast<float>(result.zero_point);
      if (code < 0 || code > 255) continue;
      if (std::abs(code - static_cast<float>(static_cast<int>(code)) - 0.5F) > 0x1p-9F) continue;
      pairs.push_back({static_cast<float>(left), static_cast<float>(right), std::rint(steps)});
    }
  }
  return pairs;
}

}  // namespace

std::optional<ByteAddition> exact_addition(ByteScale a, ByteScale b, ByteScale result) {
  const double own = static_cast<double>(a.scale) / result.scale;
  const double other = static_cast<double>(b.scale) / result.scale;
  // Past this, the errors could be larger.
  if (own + other > 8) return std::nullopt;
  const std::vector<Pair> pairs = near_ties(a, b, result);
  // Each term is tried at a few neighbouring values.
  constexpr int kTries = 5;
  constexpr double kNudges[kTries] = {0, 1, -1, 2, -2};
  for (int index = 0; index < kTries * kTries * kTries; ++index) {
    ByteAddition terms{static_cast<float>(own * (1 + kNudges[index % kTries] * 0x1p-23)),
                       static_cast<float>(other * (1 + kNudges[index / kTries % kTries] * 0x1p-23))};
    terms.constant = static_cast<float>(kNudges[index / kTries / kTries] * 0x1p-17 -
                                        static_cast<double>(terms.other) * b.zero_point);
    const auto agrees = [&](const Pair& pair) {
      return std::rint(std::fma(pair.a, terms.own, std::fma(pair.b, terms.other, terms.constant))) == pair.steps;
    };
    if (std::ranges::all_of(pairs, agrees)) return terms;
  }
  return std::nullopt;
}

}  // namespace ferrule::kernels
