#pragma once

namespace ferrule {

// The activation functions that a recurrent layer may name.
enum class GateFunction {
  Sigmoid,
  Tanh,
  Relu,
  Affine,
  LeakyRelu,
  ThresholdedRelu,
  ScaledTanh,
  HardSigmoid,
  Elu,
  Softsign,
  Softplus
};

}  // namespace ferrule
