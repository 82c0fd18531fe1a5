// Custom operators, from their registration to the engine's registry.
#pragma once

#include "ort/custom/kernel.h"
#include "ort/structs.h"

namespace ferrule::ort {

// What an OrtCustomOp says of itself. It is read once, when the operator joins a domain.
struct CustomOp {
  struct Operand {
    DType dtype = DType::Undefined;  // which stands for any
    OrtCustomOpInputOutputCharacteristic role = OrtCustomOpInputOutputCharacteristic::Required;
    bool is_on_host = false;  // although the operator is a device's
  };
  // The inputs, or the outputs.
  struct Side {
    std::vector<Operand> operands;
    // Of a last operand that is variadic.
    size_t least_repeats = 1;
    bool is_homogeneous = true;

    bool is_variadic() const {
      return !operands.empty() && operands.back().role == OrtCustomOpInputOutputCharacteristic::Variadic;
    }
    // Null where there is none.
    const Operand* at(size_t index) const;
  };

  const OrtCustomOp* c = nullptr;
  std::string name;
  std::string provider;
  Side inputs;
  Side outputs;
  int first_opset = 1;
  int last_opset = INT32_MAX;
  decltype(OrtCustomOp::InferOutputShapeFn) infer = nullptr;
};

// Options share it, so it may be released before them, and may still gain operators.
struct DomainObject : Object<OrtCustomOpDomain, HandleKind::CustomOpDomain> {
  std::string name;
  Mutex mutex;
  std::vector<std::shared_ptr<const CustomOp>> operators;
};

using KernelHosts = std::vector<std::shared_ptr<const KernelHost>>;

// `hosts` are the session's providers in their order, with the CPU last. The operators of other providers are left out.
OperatorFamily custom_operators(const std::vector<std::shared_ptr<DomainObject>>& domains, const KernelHosts& hosts);

// Asks the operator's own function for its outputs, if it has one. Their sizes are numbers, the inputs' symbols, or
// unknown.
std::vector<Fact> infer_with(const CustomOp& op, const std::string& label, const Attributes& attributes,
                             const Inference& node);

}  // namespace ferrule::ort
