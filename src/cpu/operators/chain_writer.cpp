#include "cpu/operators/chain_writer.h"

#include <algorithm>

#include "base/parts.h"

namespace ferrule::cpu {
namespace {

using Function = decltype(ChainInstruction::function);
using kernels::Binary;
using kernels::Operation;
using kernels::Unary;

// The kernels that float32 has to itself, as far as longer chains are made of them.
std::optional<Function> float_function(Operation operation) {
  switch (operation) {
    case Operation::Add: return Binary::Add;
    case Operation::Div: return Binary::Div;
    case Operation::Max: return Binary::Max;
    case Operation::Min: return Binary::Min;
    case Operation::Mul: return Binary::Mul;
    case Operation::PRelu: return Binary::PRelu;
    case Operation::Sub: return Binary::Sub;
    case Operation::Exp: return UnaryFunction{Unary::Exp};
    case Operation::Reciprocal: return UnaryFunction{Unary::Reciprocal};
    default: return std::nullopt;
  }
}

bool gives_bool(Operation operation) {
  using enum Operation;
  return operation == Equal || operation == IsInf || operation == IsNaN || operation == Less ||
         operation == LessOrEqual;
}

}  // namespace

ChainWriter::Value ChainWriter::input(size_t source, DType dtype) {
  const auto index = static_cast<size_t>(std::ranges::find(sources_, source) - sources_.begin());
  if (index == sources_.size()) sources_.push_back(source);
  return {{true, index}, dtype};
}

ChainWriter::Value ChainWriter::apply(Operation operation, std::initializer_list<Value> operands,
                                      kernels::Parameters parameters) {
  const DType from = operands.end()[-1].dtype;
  const std::optional<Function> function = from == DType::Float32 ? float_function(operation) : std::nullopt;
  return append(
      function.value_or(TypedFunction{operation, from, gives_bool(operation) ? DType::Bool : from, parameters}),
      operands);
}

ChainWriter::Value ChainWriter::apply(const UnaryFunction& function, Value x) {
  return append(function, {x});
}

ChainWriter::Value ChainWriter::cast(Value x, DType to) {
  const auto convert = [&](Operation operation, DType next) {
    if (x.dtype != next) x = append(TypedFunction{operation, x.dtype, next}, {x});
  };
  if (x.dtype == to) return x;
  if (types::kHalves.contains(to) && x.dtype != DType::Float32 && element_size(x.dtype) > 2) {
    // Float32 rounds only those integers that are infinite as float16 anyway.
    if (to == DType::BFloat16) convert(Operation::Cast, DType::Float64);
    if (x.dtype == DType::Float64) convert(Operation::RoundToOdd, DType::Float32);
  }
  if (types::kHalves.contains(x.dtype) || types::kHalves.contains(to)) convert(Operation::Cast, DType::Float32);
  convert(Operation::Cast, to);
  return x;
}

bool ChainWriter::is_valid() const {
  return has_kernels_ && !chain_.empty() && chain_.size() <= kLongestChain && sources_.size() <= kMostChainInputs;
}

ChainWriter::Value ChainWriter::append(const Function& function, std::initializer_list<Value> operands) {
  ChainInstruction instruction{function};
  has_kernels_ &= operands.size() == instruction.operand_count();
  for (size_t i = 0; i < operands.size(); ++i) {
    instruction.operand(i) = operands.begin()[i].operand;
    has_kernels_ &= operands.begin()[i].dtype == instruction.operand_type(i);
  }
  if (const auto* typed = std::get_if<TypedFunction>(&function)) {
    has_kernels_ &= has(BuildPart::AllTypes) &&
                    kernels::find_map(kernels::Isa::Baseline, typed->operation, typed->from, typed->to) != nullptr;
  }
  chain_.push_back(instruction);
  return {{false, chain_.size() - 1}, instruction.result_type()};
}

}  // namespace ferrule::cpu
