#include "cpu/operators/functions.h"

#include <algorithm>
#include <limits>

#include "cpu/operators/operators.h"
#include "kernels/maps.h"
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

using enum kernels::Operation;

// clang-format off
constexpr std::pair<std::string_view, kernels::Operation> kOperationNames[] = {
    {"Abs", Abs}, {"Acos", Acos}, {"Acosh", Acosh}, {"Add", Add}, {"And", And}, {"Asin", Asin}, {"Asinh", Asinh},
    {"Atan", Atan}, {"Atanh", Atanh}, {"AtLeast", AtLeast}, {"AtMost", AtMost}, {"BitwiseAnd", BitwiseAnd},
    {"BitwiseNot", BitwiseNot}, {"BitwiseOr", BitwiseOr}, {"BitwiseXor", BitwiseXor}, {"Cast", Cast}, {"Ceil", Ceil},
    {"Celu", Celu}, {"Clip", Clip}, {"Cos", Cos}, {"Cosh", Cosh}, {"Div", Div}, {"DivideByAlpha", DivideByAlpha},
    {"Equal", Equal}, {"Exp", Exp}, {"Expm1", Expm1}, {"Floor", Floor}, {"FlooredMod", FlooredMod},
    {"GeluTanh", GeluTanh}, {"HalfPower", HalfPower}, {"HardSigmoid", HardSigmoid}, {"HardSwish", HardSwish},
    {"IsInf", IsInf}, {"IsNaN", IsNaN}, {"LeakyRelu", LeakyRelu}, {"Less", Less}, {"LessOrEqual", LessOrEqual},
    {"Log", Log}, {"Log1p", Log1p}, {"Max", Max}, {"Min", Min}, {"Mish", Mish}, {"Mul", Mul}, {"Neg", Neg},
    {"Not", Not}, {"Or", Or}, {"Pow", Pow}, {"PRelu", PRelu}, {"Reciprocal", Reciprocal}, {"Relu", Relu},
    {"Round", Round}, {"RoundToOdd", RoundToOdd}, {"Selu", Selu}, {"ShiftLeft", ShiftLeft}, {"ShiftRight", ShiftRight},
    {"Shrink", Shrink}, {"Sigmoid", Sigmoid}, {"Sign", Sign}, {"Sin", Sin}, {"Sinh", Sinh}, {"Softplus", Softplus},
    {"Softsign", Softsign}, {"Sqrt", Sqrt}, {"Sub", Sub}, {"Swish", Swish}, {"Tan", Tan}, {"Tanh", Tanh},
    {"ThresholdedRelu", ThresholdedRelu}, {"TruncatedMod", TruncatedMod}, {"Where", Where}, {"Xor", Xor},
};
// clang-format on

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
  explicit ElementwiseChain(const Node& node) : chain_(chain_of(node.attributes)) {}

  void infer_types(const Inference& node) const override {
    for (const ChainInstruction& instruction : chain_) {
      for (size_t i = 0; i < instruction.operand_count(); ++i) {
        const ChainOperand operand = instruction.operand(i);
        if (operand.is_input) node.check_dtype(operand.index, instruction.operand_type(i));
      }
    }
    node.set_dtype(0, chain_.back().result_type());
  }

  void infer_shapes(const Inference& node) const override {
    Dims dims = node.dims(0);
    for (size_t i = 1; node.has_input(i); ++i) dims = broadcast(dims, node.dims(i));
    node.set_dims(0, std::move(dims));
  }

 private:
  Chain chain_;
};

std::string_view name_of(const ChainInstruction& instruction) {
  if (const auto* unary = std::get_if<UnaryFunction>(&instruction.function)) return unary->name();
  if (const auto* binary = std::get_if<Binary>(&instruction.function)) return name_in(kBinaryNames, *binary);
  return name_in(kOperationNames, std::get<TypedFunction>(instruction.function).operation);
}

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

std::optional<kernels::Operation> operation_named(std::string_view name) {
  return look_up(kOperationNames, name);
}

size_t ChainInstruction::operand_count() const {
  if (const auto* typed = std::get_if<TypedFunction>(&function)) return kernels::operand_count(typed->operation);
  return std::holds_alternative<Binary>(function) ? 2 : 1;
}

DType ChainInstruction::operand_type(size_t index) const {
  const auto* typed = std::get_if<TypedFunction>(&function);
  if (typed == nullptr) return DType::Float32;
  return typed->operation == Where && index == 0 ? DType::Bool : typed->from;
}

DType ChainInstruction::result_type() const {
  const auto* typed = std::get_if<TypedFunction>(&function);
  return typed != nullptr ? typed->to : DType::Float32;
}

kernels::Parameters ChainInstruction::parameters() const {
  if (const auto* typed = std::get_if<TypedFunction>(&function)) return typed->parameters;
  const auto* unary = std::get_if<UnaryFunction>(&function);
  return unary != nullptr ? unary->parameters : kernels::Parameters();
}

Attributes chain_attributes(const Chain& chain) {
  Strings functions;
  Ints operands;
  Floats parameters;
  Ints types;
  for (const ChainInstruction& instruction : chain) {
    const size_t count = instruction.operand_count();
    functions.emplace_back(name_of(instruction));
    for (size_t i = 0; i < 3; ++i) operands.push_back(i < count ? encoded(instruction.operand(i)) : 0);
    const auto [alpha, beta, gamma] = instruction.parameters();
    parameters.insert(parameters.end(), {alpha, beta, gamma});
    types.push_back(static_cast<int64_t>(instruction.operand_type(count - 1)));
    types.push_back(static_cast<int64_t>(instruction.result_type()));
  }
  return {{"functions", functions}, {"operands", operands}, {"parameters", parameters}, {"types", types}};
}

Chain chain_of(const Attributes& attributes) {
  const int64_t* operands = attributes.get<Ints>("operands").data();
  const float* parameters = attributes.get<Floats>("parameters").data();
  const int64_t* types = attributes.get<Ints>("types").data();
  Chain chain;
  for (const std::string& name : attributes.get<Strings>("functions")) {
    ChainInstruction instruction{Binary::Add, decoded(operands[0]), decoded(operands[1]), decoded(operands[2])};
    if (const std::optional<Binary> binary = look_up(kBinaryNames, name)) {
      instruction.function = *binary;
    } else if (const std::optional<kernels::Operation> operation = operation_named(name)) {
      instruction.function = TypedFunction{*operation,
                                           dtype_from_number(types[0]),
                                           dtype_from_number(types[1]),
                                           {parameters[0], parameters[1], parameters[2]}};
    } else {
      instruction.function = unary_named(name, parameters);
    }
    chain.push_back(instruction);
    operands += 3;
    parameters += 3;
    types += 2;
  }
  return chain;
}

OperatorFamily chain_operators() {
  return {{.name = kElementwiseChain,
           .inputs = {1, kMostChainInputs},
           .make = make<ElementwiseChain>,
           .attributes = {"functions:strings! operands:ints! parameters:floats! types:ints!"}}};
}

}  // namespace ferrule::cpu
