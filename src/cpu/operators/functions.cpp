#include "cpu/operators/functions.h"

#include <algorithm>
#include <limits>

#include "cpu/operators/operators.h"
#include "ops/broadcast.h"

namespace ferrule::cpu {
namespace {

using kernels::Binary;
using kernels::Unary;

constexpr std::pair<std::string_view, Unary> kUnaryNames[] = {{"abs", Unary::Abs},
                                                              {"clip", Unary::Clamp},
                                                              {"cos", Unary::Cos},
                                                              {"cube", Unary::Cube},
                                                              {"erf", Unary::Erf},
                                                              {"exp", Unary::Exp},
                                                              {"fakequantize", Unary::FakeQuantize},
                                                              {"gelu", Unary::Gelu},
                                                              {"gelu_tanh", Unary::GeluTanh},
                                                              {"hardsigmoid", Unary::HardSigmoid},
                                                              {"hardswish", Unary::HardSwish},
                                                              {"leakyrelu", Unary::LeakyRelu},
                                                              {"log", Unary::Log},
                                                              {"mish", Unary::Mish},
                                                              {"neg", Unary::Neg},
                                                              {"reciprocal", Unary::Reciprocal},
                                                              {"relu", Unary::Clamp},
                                                              {"sigmoid", Unary::Sigmoid},
                                                              {"sin", Unary::Sin},
                                                              {"softplus", Unary::Softplus},
                                                              {"sqrt", Unary::Sqrt},
                                                              {"square", Unary::Square},
                                                              {"swish", Unary::Swish},
                                                              {"tanh", Unary::Tanh}};

constexpr std::pair<std::string_view, Binary> kBinaryNames[] = {
    {"add", Binary::Add}, {"div", Binary::Div},     {"max", Binary::Max}, {"min", Binary::Min},
    {"mul", Binary::Mul}, {"prelu", Binary::PRelu}, {"sub", Binary::Sub}};

template <class Kind, size_t kCount>
std::string_view name_in(const std::pair<std::string_view, Kind> (&names)[kCount], Kind kind) {
  return std::ranges::find(names, kind, &std::pair<std::string_view, Kind>::second)->first;
}

UnaryFunction unary_named(std::string_view name, const float* parameters) {
  return {look_up(kUnaryNames, name).value(), {parameters[0], parameters[1], parameters[2]}};
}

int64_t encoded(ChainOperand operand) {
  return operand.is_input ? static_cast<int64_t>(operand.index) : -1 - static_cast<int64_t>(operand.index);
}

ChainOperand decoded(int64_t operand) {
  return {operand >= 0, static_cast<size_t>(operand >= 0 ? operand : -1 - operand)};
}

class ElementwiseChain final : public LoweredOperator {
 public:
  void infer_types(const Inference& node) const override { node.set_dtype(0, node.check_same_dtype(DType::Float32)); }

  void infer_shapes(const Inference& node) const override {
    Dims dims = node.dims(0);
    for (size_t i = 1; node.has_input(i); ++i) dims = broadcast(dims, node.dims(i));
    node.set_dims(0, std::move(dims));
  }
};

}  // namespace

std::string_view UnaryFunction::name() const {
  const bool is_relu =
      kind == Unary::Clamp && parameters.alpha == 0 && parameters.beta == std::numeric_limits<float>::infinity();
  return is_relu ? "relu" : name_in(kUnaryNames, kind);
}

std::optional<UnaryFunction> activation_of(const Attributes& attributes, const std::string& prefix) {
  const std::string* name = attributes.find<std::string>(prefix + "activation");
  if (name == nullptr) return std::nullopt;
  return unary_named(*name, attributes.get<Floats>(prefix + "activation_parameters").data());
}

void set_activation(Attributes& attributes, const std::optional<UnaryFunction>& function, const std::string& prefix) {
  if (!function) return;
  const auto& [alpha, beta, gamma] = function->parameters;
  attributes.set(prefix + "activation", std::string(function->name()));
  attributes.set(prefix + "activation_parameters", Floats{alpha, beta, gamma});
}

Attributes chain_attributes(const Chain& chain) {
  Strings functions;
  Ints operands;
  Floats parameters;
  for (const ChainInstruction& instruction : chain) {
    const auto* unary = std::get_if<UnaryFunction>(&instruction.function);
    functions.emplace_back(unary != nullptr ? unary->name()
                                            : name_in(kBinaryNames, std::get<Binary>(instruction.function)));
    operands.insert(operands.end(), {encoded(instruction.a), unary != nullptr ? 0 : encoded(instruction.b)});
    const auto [alpha, beta, gamma] = unary != nullptr ? unary->parameters : kernels::Parameters();
    parameters.insert(parameters.end(), {alpha, beta, gamma});
  }
  return {{"functions", functions}, {"operands", operands}, {"parameters", parameters}};
}

Chain chain_of(const Attributes& attributes) {
  const int64_t* operands = attributes.get<Ints>("operands").data();
  const float* parameters = attributes.get<Floats>("parameters").data();
  Chain chain;
  for (const std::string& name : attributes.get<Strings>("functions")) {
    ChainInstruction instruction{Binary::Add, decoded(operands[0]), decoded(operands[1])};
    if (const std::optional<Binary> binary = look_up(kBinaryNames, name)) {
      instruction.function = *binary;
    } else {
      instruction.function = unary_named(name, parameters);
    }
    chain.push_back(instruction);
    operands += 2;
    parameters += 3;
  }
  return chain;
}

OperatorFamily chain_operators() {
  return {{.name = kElementwiseChain,
           .inputs = {1, kMostChainInputs},
           .make = make<ElementwiseChain>,
           .attributes = {"functions:strings! operands:ints! parameters:floats!"}}};
}

}  // namespace ferrule::cpu
