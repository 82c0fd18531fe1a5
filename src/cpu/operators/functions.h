// Element-wise functions as attributes: the activation of a fused product, and the instructions of a chain.
#pragma once

#include <optional>
#include <variant>
#include <vector>

#include "graph/attributes.h"
#include "kernels/elementwise.h"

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

struct ChainInstruction {
  std::variant<UnaryFunction, kernels::Binary> function;
  ChainOperand a{};
  ChainOperand b{};  // a binary function's
};

// The last instruction gives the output, and every input and result leads to it. For relu(x + y) the attributes are
// functions = [add, relu] and operands = [0, 1, -1, 0]: two for each function, where -1 is the first result.
// `parameters` has three for each.
using Chain = std::vector<ChainInstruction>;
Attributes chain_attributes(const Chain& chain);
Chain chain_of(const Attributes& attributes);

}  // namespace ferrule::cpu
