#include "cpu/rewrites/node_chain.h"

#include <cmath>

#include "cpu/operators/chain_writer.h"
#include "cpu/rewrites/elementwise.h"

namespace ferrule::cpu {
namespace {

using kernels::Operation;
using enum kernels::Operation;

class Speller {
 public:
  explicit Speller(const Node& node) : node_(node), dtype_(node.input(0)->fact.dtype) {}

  std::optional<NodeChain> spell() {
    if (const std::optional<UnaryFunction> unary = as_unary(node_)) {
      writer_.apply(*unary, input(0));
    } else if (node_.domain.empty() && node_.opset >= kOldestOpset) {
      spell_standard();
    }
    if (!writer_.is_valid() || writer_.chain().back().result_type() != node_.output()->fact.dtype) return std::nullopt;
    return NodeChain{writer_.chain(), writer_.sources(), can_join_};
  }

 private:
  using Value = ChainWriter::Value;

  Value input(size_t index) {
    const EdgePtr& edge = node_.input(index);
    return writer_.input(index, edge ? edge->fact.dtype : DType::Undefined);
  }
  float number(std::string_view attribute) const { return node_.attributes.get<float>(attribute); }
  float flag(std::string_view attribute) const { return node_.attributes.flag(attribute) ? 1 : 0; }
  void unary(Operation operation, kernels::Parameters parameters = {}) {
    writer_.apply(operation, {input(0)}, parameters);
  }
  Value binary(Operation operation) { return writer_.apply(operation, {input(0), input(1)}); }
  bool has_integers() const { return types::kIntegers.contains(dtype_); }

  void spell_standard() {
    const std::string& type = node_.op_type;
    if (is_one_of(node_, {"Cast", "CastLike"})) {
      writer_.cast(input(0), node_.output()->fact.dtype);
    } else if (is_one_of(node_, {"Max", "Mean", "Min", "Sum"})) {
      spell_variadic();
    } else if (is_one_of(node_, {"Greater", "GreaterOrEqual"})) {
      writer_.apply(type == "Greater" ? Less : LessOrEqual, {input(1), input(0)});
    } else if (is_one_of(node_, {"Div", "Mod"})) {
      can_join_ = !has_integers() || number_of(node_.input(1)).value_or(0) != 0;
      binary(type == "Div" ? Div : node_.attributes.flag("fmod") ? TruncatedMod : FlooredMod);
    } else if (is_one_of(node_, {"GeGLU", "SwiGLU"})) {
      spell_gate();
    } else if (type == "BitShift") {
      binary(node_.attributes.get<std::string>("direction") == "LEFT" ? ShiftLeft : ShiftRight);
    } else if (type == "Equal" && dtype_ == DType::Bool) {
      writer_.apply(Not, {binary(Xor)});
    } else if (type == "Where") {
      writer_.apply(Where, {input(0), input(1), input(2)});
    } else if (type == "Clip") {
      spell_clip();
    } else if (type == "Pow") {
      spell_power();
    } else if (type == "Gelu") {
      if (node_.attributes.get<std::string>("approximate") == "tanh") unary(GeluTanh);
    } else if (type == "Elu") {
      unary(Selu, {.alpha = number("alpha"), .gamma = 1});
    } else if (const std::optional<Operation> operation = operation_named(type)) {
      spell_namesake(*operation);
    }
  }

  void spell_namesake(Operation operation) {
    if (kernels::operand_count(operation) == 2) return static_cast<void>(binary(operation));
    switch (operation) {
      case Celu:
        if (number("alpha") > 0) unary(Celu, {number("alpha")});
        return;
      case HardSigmoid: return unary(operation, {number("alpha"), number("beta")});
      case IsInf: return unary(operation, {flag("detect_positive"), flag("detect_negative")});
      case LeakyRelu:
      case Swish:
      case ThresholdedRelu: return unary(operation, {number("alpha")});
      case Selu: return unary(operation, {.alpha = number("alpha"), .gamma = number("gamma")});
      case Shrink:
        if (!has_integers() || std::abs(number("bias")) < 0x1p30F) unary(Shrink, {number("lambd"), number("bias")});
        return;
      default: return unary(operation);
    }
  }

  void spell_variadic() {
    const size_t count = node_.inputs().size();
    if (count > kMostChainInputs) return;
    const Operation operation = node_.is("Max") ? Max : node_.is("Min") ? Min : Add;
    Value result = input(0);
    for (size_t i = 1; i < count; ++i) result = writer_.apply(operation, {result, input(i)});
    if (node_.is("Mean")) writer_.apply(DivideByAlpha, {result}, {static_cast<float>(count)});
  }

  void spell_gate() {
    using kernels::Unary;
    can_join_ = false;
    const bool is_swish = node_.is("SwiGLU");
    const bool uses_tanh = !is_swish && node_.attributes.get<std::string>("approximate") == "tanh";
    const UnaryFunction activation = is_swish ? UnaryFunction{Unary::Swish, {number("alpha")}}
                                              : UnaryFunction{uses_tanh ? Unary::GeluTanh : Unary::Gelu};
    writer_.apply(Mul, {writer_.apply(activation, input(0)), input(1)});
  }

  void spell_clip() {
    if (node_.opset < 11) return unary(Clip, {number("min"), number("max")});
    Value result = input(0);
    for (const auto& [index, operation] : {std::pair{size_t{1}, AtLeast}, {2, AtMost}}) {
      if (!node_.input(index)) continue;
      can_join_ &= rank_of(node_.input(index)) == 0U;
      result = writer_.apply(operation, {result, input(index)});
    }
  }

  void spell_power() {
    const EdgePtr& exponent = node_.input(1);
    // An exponent of a higher rank than the base would add axes to the result.
    const bool is_number = rank_of(exponent) <= rank_of(node_.input(0)).value_or(0);
    const double constant = is_number ? number_of(exponent).value_or(NAN) : NAN;
    const Value x = input(0);
    if (constant == 2 || constant == 3 || constant == 4) {
      const Value square = writer_.apply(Mul, {x, x});
      if (constant != 2) writer_.apply(Mul, {square, constant == 3 ? x : square});
      return;
    }
    if (!has_integers() && (constant == 0.5 || constant == -0.5)) {
      const Value root = writer_.apply(HalfPower, {x});
      if (constant < 0) writer_.apply(Reciprocal, {root});
      return;
    }
    if (!has_integers() && constant == -1) return unary(Reciprocal);
    // The exponent takes the base's type where that holds it exactly.
    const DType given = exponent->fact.dtype;
    const bool is_whole = types::kIntegers.contains(given);
    const bool is_small_count = constant == std::floor(constant) && constant >= 0 && constant < 64;
    const bool is_narrower = element_size(given) < element_size(dtype_) && (is_whole || !has_integers());
    if (given != dtype_ && !is_small_count && !is_narrower &&
        !(is_whole && !has_integers() && std::abs(constant) < 1e6))
      return;
    can_join_ = !has_integers() || is_small_count;
    writer_.apply(Pow, {x, writer_.cast(input(1), dtype_)});
  }

  const Node& node_;
  DType dtype_;
  ChainWriter writer_;
  bool can_join_ = true;
};

}  // namespace

std::optional<NodeChain> chain_for(const Node& node) {
  const auto is_typed = [](const EdgePtr& edge) { return !edge || edge->fact.is_tensor(); };
  if (!node.op || !node.input(0) || node.outputs().size() != 1 || !is_typed(node.output()) ||
      !std::ranges::all_of(node.inputs(), is_typed)) {
    return std::nullopt;
  }
  return Speller(node).spell();
}

std::optional<NodeChain> chain_as_lowered(const Node& node) {
  if (!is_internal(node, kElementwiseChain)) return chain_for(node);
  NodeChain own{chain_of(node.attributes)};
  while (node.input(own.inputs.size())) own.inputs.push_back(own.inputs.size());
  return own;
}

}  // namespace ferrule::cpu
