// FakeQuantize(x) is DequantizeLinear(QuantizeLinear(x)) with one scale: scale * clamp(round(x / scale), low, high),
// where the bounds are those of the integer type less the zero point.
#include <cmath>

#include "ops/math/unary.h"

namespace ferrule {
namespace {

struct FakeQuantize {
  explicit FakeQuantize(const Node& node)
      : scale(node.attributes.get<float>("scale")),
        low(node.attributes.get<float>("low")),
        high(node.attributes.get<float>("high")) {}

  float operator()(float x) const { return scale * std::rint(std::min(std::max(low, x / scale), high)); }

  float scale;
  float low;
  float high;
};

constexpr OperatorSpec kSpecs[] = {
    {.name = "FakeQuantize", .domain = kInternalDomain, .make = make<Unary<TypeList<float>, FakeQuantize>>},
};
const Registration registration(kSpecs);

}  // namespace
}  // namespace ferrule
