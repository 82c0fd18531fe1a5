// The functions of one float, for chains and for the ends of products.
#pragma once

#include "cuda/kernels/common.cuh"

namespace ferrule::cuda {

DEVICE float clamped(float x, float low, float high) {
  const float raised = x < low ? low : x;
  return high < raised ? high : raised;
}

DEVICE float sigmoid(float x) {
  return 1 / (1 + expf(-x));
}

DEVICE float softplus(float x) {
  return fmaxf(x, 0) + log1pf(expf(-fabsf(x)));
}

DEVICE float activated(const Activation& activation, float x) {
  using kernels::Unary;
  if (!activation.is_set) return x;
  const kernels::Parameters& with = activation.parameters;
  switch (activation.function) {
    case Unary::Abs: return fabsf(x);
    case Unary::Clamp: return clamped(x, with.alpha, with.beta);
    case Unary::Cos: return cosf(x);
    case Unary::Cube: return x * x * x;
    case Unary::Erf: return erff(x);
    case Unary::Exp: return expf(x);
    case Unary::FakeQuantize: return with.gamma * clamped(rintf(x / with.gamma), with.alpha, with.beta);
    case Unary::Gelu: return 0.5F * x * erfcf(x * -0.70710678F);
    case Unary::GeluTanh: return x * sigmoid(1.59576912F * (x + 0.044715F * x * x * x));
    case Unary::HardSigmoid: return clamped(with.alpha * x + with.beta, 0, 1);
    case Unary::HardSwish: return x * clamped(x / 6 + 0.5F, 0, 1);
    case Unary::LeakyRelu: return x < 0 ? with.alpha * x : x;
    case Unary::Log: return logf(x);
    case Unary::Mish: return x * tanhf(softplus(x));
    case Unary::Neg: return -x;
    case Unary::Reciprocal: return 1 / x;
    case Unary::Sigmoid: return sigmoid(x);
    case Unary::Sin: return sinf(x);
    case Unary::Softplus: return softplus(x);
    case Unary::Sqrt: return sqrtf(x);
    case Unary::Square: return x * x;
    case Unary::Swish: return x * sigmoid(with.alpha * x);
    case Unary::Tanh: return tanhf(x);
  }
  return x;
}

}  // namespace ferrule::cuda
