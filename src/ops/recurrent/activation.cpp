#include "ops/recurrent/activation.h"

#include <strings.h>

#include <algorithm>
#include <cmath>

namespace ferrule {
namespace {

using enum GateFunction;

struct Definition {
  const char* name;
  Activation defaults;
  int parameters;  // none, alpha, or alpha and beta
};

constexpr Definition kDefinitions[] = {
    {"Sigmoid", {Sigmoid}, 0},
    {"Tanh", {Tanh}, 0},
    {"Relu", {Relu}, 0},
    {"Affine", {Affine, 1, 0}, 2},
    {"LeakyRelu", {LeakyRelu, 0.01F}, 1},
    {"ThresholdedRelu", {ThresholdedRelu, 1}, 1},
    {"ScaledTanh", {ScaledTanh, 1, 1}, 2},
    {"HardSigmoid", {HardSigmoid, 0.2F, 0.5F}, 2},
    {"Elu", {Elu, 1}, 1},
    {"Softsign", {Softsign}, 0},
    {"Softplus", {Softplus}, 0},
};

// Exporters differ in their capitals.
const Definition& definition_of(const std::string& name) {
  for (const Definition& definition : kDefinitions) {
    if (strcasecmp(name.c_str(), definition.name) == 0) return definition;
  }
  fail(ErrorCode::InvalidModel, "there is no activation function {}", quote(name));
}

}  // namespace

double Activation::operator()(double x) const {
  switch (function) {
    case Sigmoid: return 1 / (1 + std::exp(-x));
    case Tanh: return std::tanh(x);
    case Relu: return x < 0 ? 0 : x;
    case Affine: return alpha * x + beta;
    case LeakyRelu: return x < 0 ? alpha * x : x;
    case ThresholdedRelu: return x < alpha ? 0 : x;
    case ScaledTanh: return alpha * std::tanh(beta * x);
    case HardSigmoid: return std::clamp(alpha * x + beta, 0.0, 1.0);
    case Elu: return x < 0 ? alpha * std::expm1(x) : x;
    case Softsign: return x / (1 + std::abs(x));
    case Softplus: return std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x)));
  }
  return x;
}

std::vector<Activation> read_activations(const Attributes& attributes, const Strings& defaults, int64_t directions) {
  const size_t count = defaults.size() * static_cast<size_t>(directions);
  const Strings given = attributes.texts("activations");
  // RNN's schema lists two by default, even for one direction.
  require(given.empty() || given.size() == count || (count == 1 && given.size() == 2),
          "expected {} activations, found {}", count, given.size());
  const Strings& names = given.empty() ? defaults : given;
  const Floats alphas = attributes.reals("activation_alpha");
  const Floats betas = attributes.reals("activation_beta");
  auto alpha = alphas.begin();
  auto beta = betas.begin();
  std::vector<Activation> activations;
  for (size_t index = 0; index < count; ++index) {
    const Definition& definition = definition_of(names[index % names.size()]);
    Activation& activation = activations.emplace_back(definition.defaults);
    if (definition.parameters >= 1 && alpha != alphas.end()) activation.alpha = *alpha++;
    if (definition.parameters == 2 && beta != betas.end()) activation.beta = *beta++;
  }
  return activations;
}

}  // namespace ferrule
