// Writes a chain from operations on values of any type.
#pragma once

#include <initializer_list>

#include "cpu/operators/functions.h"
#include "kernels/maps.h"

namespace ferrule::cpu {

class ChainWriter {
 public:
  struct Value {
    ChainOperand operand;
    DType dtype;
  };

  // The caller numbers its sources as it likes. Each becomes an input of the chain when it is first asked for.
  Value input(size_t source, DType dtype);
  Value apply(kernels::Operation operation, std::initializer_list<Value> operands, kernels::Parameters parameters = {});
  Value apply(const UnaryFunction& function, Value x);
  Value cast(Value x, DType to);

  // False if an operation had no kernel for its types, or the chain is empty or too long.
  bool is_valid() const;
  const Chain& chain() const { return chain_; }
  // The source of each input.
  const std::vector<size_t>& sources() const { return sources_; }

 private:
  Value append(const decltype(ChainInstruction::function)& function, std::initializer_list<Value> operands);

  Chain chain_;
  std::vector<size_t> sources_;
  bool has_kernels_ = true;
};

}  // namespace ferrule::cpu
