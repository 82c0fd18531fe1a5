// Element-wise chains.
#include "cpu/rewrites/node_chain.h"
#include "cuda/steps/steps.h"

namespace ferrule::cuda {
namespace {

using kernels::Operation;

constexpr DTypeSet kWholeTypes{DType::Bool, DType::UInt8, DType::Int8, DType::Int32, DType::Int64};
constexpr DTypeSet kTypes = kWholeTypes | DType::Float32 | DType::Float16;

bool has_kernel(const cpu::TypedFunction& function) {
  using enum Operation;
  const auto is_any_of = [&](std::initializer_list<Operation> list) {
    return std::ranges::count(list, function.operation) > 0;
  };
  if (!kTypes.contains(function.from) || !kTypes.contains(function.to)) return false;
  if (is_any_of({Cast, Where})) return true;
  if (function.from == DType::Float16) return false;
  if (is_any_of(
          {Add, Sub, Mul, Div, Max, Min, AtLeast, AtMost, FlooredMod, TruncatedMod, Equal, Less, LessOrEqual, Sign}))
    return true;
  if (function.from != DType::Float32)
    return is_any_of({And, Or, Xor, Not, BitwiseAnd, BitwiseOr, BitwiseXor, BitwiseNot, Abs, Neg, Relu});
  return is_any_of({PRelu, Pow,   IsInf,  IsNaN, Acos,     Acosh,         Asin,           Asinh,
                    Atan,  Atanh, Ceil,   Celu,  Cosh,     DivideByAlpha, Floor,          HalfPower,
                    Round, Selu,  Shrink, Sinh,  Softsign, Tan,           ThresholdedRelu});
}

Operation operation_of(kernels::Binary function) {
  using enum Operation;
  return std::array{Add, Div, Max, Min, Mul, PRelu, Sub}[static_cast<size_t>(function)];
}

ChainArguments::Instruction encoded(const cpu::ChainInstruction& given) {
  // Those that it does not have are the first again.
  const auto operand = [&](size_t position) {
    const cpu::ChainOperand source = given.operand(position < given.operand_count() ? position : 0);
    return static_cast<std::uint8_t>(source.index + (source.is_input ? 0 : kChainInputs));
  };
  ChainArguments::Instruction instruction{
      {false, {}, given.parameters()}, {}, DType::Float32, given.result_type(), operand(0), operand(1), operand(2)};
  if (const auto* unary = std::get_if<cpu::UnaryFunction>(&given.function)) {
    instruction.unary = {true, unary->kind, unary->parameters};
  } else if (const auto* typed = std::get_if<cpu::TypedFunction>(&given.function)) {
    instruction.operation = typed->operation;
    instruction.from = typed->from;
  } else {
    instruction.operation = operation_of(std::get<kernels::Binary>(given.function));
  }
  return instruction;
}

}  // namespace

void run_chain(Launch& launch, const cpu::Chain& chain, std::span<const TensorView> inputs, const TensorView& output) {
  ChainArguments p{};
  std::vector<Ints> strides(kChainInputs, Ints(output.rank()));
  for (size_t index = 0; index < inputs.size(); ++index) {
    p.inputs[index] = inputs[index].memory;
    p.dtypes[index] = inputs[index].dtype;
    strides[index] = broadcast_strides(inputs[index].shape, output.shape);
  }
  std::ranges::transform(chain, std::begin(p.instructions), encoded);
  p.y = output.memory;
  p.walk = walk_of<kChainInputs>(StridedWalk(output.shape.to_vector(), strides));
  p.input_count = narrow(std::ssize(inputs));
  p.length = narrow(std::ssize(chain));
  p.count = narrow(output.size());
  p.reporter = launch.reporter();
  launch.threads(kernel::chain, p.count, p);
}

std::optional<Step> chain_step(const Node& node) {
  const std::optional<cpu::NodeChain> found = cpu::chain_as_lowered(node);
  if (!found || found->chain.size() > kChainLength || found->inputs.size() > kChainInputs) return std::nullopt;
  for (const cpu::ChainInstruction& instruction : found->chain) {
    const auto* typed = std::get_if<cpu::TypedFunction>(&instruction.function);
    if (typed != nullptr && !has_kernel(*typed)) return std::nullopt;
  }
  return Step{"chain", [own = *found](Launch& launch) {
                std::vector<TensorView> inputs;
                inputs.reserve(own.inputs.size());
                for (const size_t position : own.inputs) inputs.push_back(launch.input(position));
                run_chain(launch, own.chain, inputs, launch.output());
              }};
}

}  // namespace ferrule::cuda
