// Element-wise functions as attributes: the activation of a fused product, and the instructions of a chain.
#pragma once

#include <optional>
#include <variant>
#include <vector>

#include "graph/attributes.h"
#include "kernels/elementwise.h"

// Only declared, so that a new operation does not rebuild every step.
namespace ferrule::kernels {
enum class Operation;
}

namespace ferrule::cpu {

struct UnaryFunction {
  kernels::Unary kind;
  kernels::Parameters parameters{};

  // Such as "relu" or "gelu".
  std::string_view name() const;
};

// The attributes `activation` and `activation_parameters`, or those with a prefix.
std::optional<UnaryFunction> activation_of(const Attributes& attributes, const std::string& prefix = "");
void set_activation(Attributes& attributes, const std::optional<UnaryFunction>& function,
                    const std::string& prefix = "");

// A block of each input and result must fit the first-level cache.
constexpr size_t kLongestChain = 12;
constexpr size_t kMostChainInputs = 8;

// One of the chain's inputs, or an earlier instruction's result.
struct ChainOperand {
  bool is_input = false;
  size_t index = 0;
};

// Any function but the commonest of float32. `from` is the type of its operands, apart from Where's condition.
struct TypedFunction {
  kernels::Operation operation;
  DType from;
  DType to;
  kernels::Parameters parameters{};
};

// The operation that a standard operator has the name of.
std::optional<kernels::Operation> operation_named(std::string_view name);

struct ChainInstruction {
  std::variant<UnaryFunction, kernels::Binary, TypedFunction> function;
  ChainOperand a{};
  ChainOperand b{};
  ChainOperand c{};

  size_t operand_count() const;
  ChainOperand& operand(size_t index) { return index == 0 ? a : index == 1 ? b : c; }
  ChainOperand operand(size_t index) const { return index == 0 ? a : index == 1 ? b : c; }
  DType operand_type(size_t index) const;
  DType result_type() const;
  kernels::Parameters parameters() const;
};

// The last instruction gives the output, and every input and result leads to it. For relu(x + y) the attributes are
// functions = [add, relu] and operands = [0, 1, 0, -1, 0, 0]: three for each function, where -1 is the first result.
// `parameters` has three for each too, and `types` those of its last operand and its result. Typed functions have
// capitals.
using Chain = std::vector<ChainInstruction>;
Attributes chain_attributes(const Chain& chain);
Chain chain_of(const Attributes& attributes);

}  // namespace ferrule::cpu
