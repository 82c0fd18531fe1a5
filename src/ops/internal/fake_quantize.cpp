// FakeQuantize(x) is DequantizeLinear(QuantizeLinear(x)) with one scale: scale * clamp(round(x / scale), low, high),
// where the bounds are those of the integer type less the zero point.
#include <cmath>

#include "ops/families.h"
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

}  // namespace

OperatorFamily fake_quantize_operators() {
  return {
      {.name = "FakeQuantize",
       .domain = kInternalDomain,
       .make = make<Unary<TypeList<float>, FakeQuantize>>,
       .attributes = {"high:float! low:float! scale:float!"}},
  };
}

}  // namespace ferrule
