#include <cmath>
#include <numbers>

#include "passes/recognize.h"

namespace ferrule::passes {
namespace {

enum : Capture { kX, kGate };

// x * (1 + curve) / 2
Pattern gated_by(const Pattern& curve) {
  const Pattern x = any(kX);
  return either({product(0.5, {x, op("Add", {curve, number(1)})}),
                 op("Mul", {x, op("Add", {product(0.5, {curve}), number(0.5)})})});
}

Rewrite erf_gelu() {
  return {gated_by(op("Erf", {product(1 / std::numbers::sqrt2, {any(kX)})})), always,
          [](const Match& match, const Builder& add) { return add("Gelu", {match[kX]}); }, "Gelu"};
}

// The curve is tanh(a * (x + b * x^3)), with more or less of that multiplied out.
Rewrite tanh_gelu() {
  const double a = std::sqrt(2 / std::numbers::pi);
  const double b = 0.044715;
  const Pattern x = any(kX);
  const Pattern cubic = either({product(a, {op("Add", {x, product(b, {x, x, x})})}),
                                product(a, {x, op("Add", {product(b, {x, x}), number(1)})}),
                                op("Mul", {x, op("Add", {product(a * b, {x, x}), number(a)})})});
  return {gated_by(op("Tanh", {cubic})), always,
          [](const Match& match, const Builder& add) {
            return add("Gelu", {match[kX]}, {{"approximate", std::string("tanh")}});
          },
          "Gelu"};
}

// x * sigmoid(alpha * x): SiLU, and QuickGelu with an alpha of 1.702.
Rewrite swish() {
  return {op("Mul", {any(kX), op("Sigmoid", {product(std::nullopt, {any(kX)})})}), always,
          [](const Match& match, const Builder& add) {
            return add("Swish", {match[kX]}, {{"alpha", static_cast<float>(match.coefficient)}});
          },
          "Swish"};
}

Rewrite mish() {
  return {op("Mul", {any(kX), op("Tanh", {op("Softplus", {any(kX)})})}), always,
          [](const Match& match, const Builder& add) { return add("Mish", {match[kX]}); }, "Mish"};
}

Pattern shifted_relu6() {
  return op("Clip", {op("Add", {any(kX), number(3)})}).as(kGate);
}

bool clips_to_six(Match& match) {
  const Node& clip = match.node(kGate);
  if (clip.opset < 11) return clip.attributes.get<float>("min") == 0 && clip.attributes.get<float>("max") == 6;
  return number_of(clip.input(1)) == 0.0 && number_of(clip.input(2)) == 6.0;
}

EdgePtr add_hard_swish(const Match& match, const Builder& add) {
  return add("HardSwish", {match[kX]});
}

// relu6(x + 3) / 6
Rewrite hard_sigmoid() {
  return {product(1.0 / 6, {shifted_relu6()}), clips_to_six,
          [](const Match& match, const Builder& add) {
            return add("HardSigmoid", {match[kX]}, {{"alpha", 1.0F / 6}, {"beta", 0.5F}});
          },
          "HardSigmoid", "the Clip is not from 0 to 6"};
}

Rewrite hard_swish_from_clip() {
  return {product(1.0 / 6, {any(kX), shifted_relu6()}), clips_to_six, add_hard_swish, "HardSwish",
          "the Clip is not from 0 to 6"};
}

Rewrite hard_swish_from_sigmoid() {
  return {op("Mul", {any(kX), op("HardSigmoid", {any(kX)}).as(kGate)}),
          [](Match& match) {
            const Attributes& gate = match.node(kGate).attributes;
            return is_close(gate.get<float>("alpha"), 1.0 / 6) && gate.get<float>("beta") == 0.5F;
          },
          add_hard_swish, "HardSwish", "the HardSigmoid has another alpha or beta"};
}

}  // namespace

std::vector<Rewrite> activation_rewrites() {
  return {erf_gelu(), tanh_gelu(), swish(), mish(), hard_sigmoid(), hard_swish_from_clip(), hard_swish_from_sigmoid()};
}

}  // namespace ferrule::passes
