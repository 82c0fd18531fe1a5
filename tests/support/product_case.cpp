#include "support/product_case.h"

#include <cstdlib>

#include "base/convert.h"
#include "support/test_model.h"

namespace ferrule::testing {

using kernels::Operands;

ProductCase product_case(Operands operands, int64_t rows, int64_t depth, int64_t columns, std::mt19937& random) {
  const auto noise = [&](const Shape& shape, float largest, DType dtype) {
    Tensor tensor(DType::Float32, shape);
    std::uniform_real_distribution<float> uniform(dtype == DType::UInt8 ? 0 : -largest, largest);
    std::generate_n(tensor.data<float>(), tensor.size(), [&] { return uniform(random); });
    return converted(tensor, dtype);
  };
  const auto weights = [&](float largest, DType dtype) {
    return Edge::constant(noise({depth, columns}, largest, dtype));
  };
  TestModel model;
  const Builder& add = model.add;
  const bool takes_bytes = operands == Operands::Bytes;
  const Tensor x = takes_bytes ? noise({rows, depth}, 255, DType::UInt8) : noise({rows, depth}, 1, DType::Float32);
  EdgePtr a = model.input("x", x.dtype(), {rows, depth});
  EdgePtr b;
  std::string step = "matmul";
  switch (operands) {
    case Operands::ScaledInt16:
    case Operands::BFloat16:
    case Operands::SplitBFloat16:
    case Operands::Float32: b = weights(1, DType::Float32); break;
    case Operands::SplitFloat16Weights:
    case Operands::Float16Weights:
    case Operands::BFloat16Weights:
      b = add("Cast", {weights(1, operands == Operands::BFloat16Weights ? DType::BFloat16 : DType::Float16)},
              {{"to", static_cast<int64_t>(DType::Float32)}});
      break;
    case Operands::Bytes:
      a = add("DequantizeLinear", {a, scalar_edge(1.0F), scalar_edge<std::uint8_t>(128)});
      b = add("DequantizeLinear", {weights(40, DType::Int8), scalar_edge(1.0F)});
      step = "int8 matmul";
      break;
    case Operands::RoundedRows: {
      const std::vector inputs{a, Edge::constant(noise({columns, depth / 32, 16}, 255, DType::UInt8)),
                               Edge::constant(noise({columns, depth / 32}, 1, DType::Float32))};
      const Attributes attributes{
          {"K", depth}, {"N", columns}, {"block_size", int64_t{32}}, {"accuracy_level", int64_t{4}}};
      model.output("y", add.node("MatMulNBits", inputs, attributes, 1, kMicrosoftDomain).output());
      return {model.bytes(), {{"x", x}}, "n-bit matmul"};
    }
    case Operands::FourBitWeights:
    case Operands::EightBitWeights:
      b = add("DequantizeLinear",
              {operands == Operands::FourBitWeights ? weights(7, DType::Int4) : weights(127, DType::Int8),
               Edge::constant(noise({depth / 32, columns}, 1, DType::Float32))},
              {{"axis", int64_t{0}}, {"block_size", int64_t{32}}});
      step = "n-bit matmul";
      break;
  }
  model.output("y", add("MatMul", {a, b}));
  return {model.bytes(), {{"x", x}}, step};
}

double error_bound(kernels::ErrorClass error) {
  switch (error) {
    case kernels::ErrorClass::Exact: break;
    case kernels::ErrorClass::Float32: return 1e-6;
    case kernels::ErrorClass::Split: return 1e-5;
    case kernels::ErrorClass::Int16: return 4e-4;
    case kernels::ErrorClass::BFloat16: return 4e-3;
    case kernels::ErrorClass::Int8: return 8e-3;
  }
  return 0;
}

KernelChoice::KernelChoice(const kernels::ProductKernel& kernel) {
  const bool is_fast = kernel.operands == Operands::ScaledInt16 || kernel.operands == Operands::BFloat16;
  setenv("FERRULE_PRECISION", is_fast ? "fast" : "default", 1);
  setenv("FERRULE_ISA", kernels::isa_setting(kernel.features).c_str(), 1);
  const std::string chosen = kernels::fastest_product_kernel(kernels::allowed_features(), kernel.operands).name();
  require(chosen == kernel.name(), "FERRULE_ISA cannot choose {}: it gives {}", kernel.name(), chosen);
}

KernelChoice::~KernelChoice() {
  unsetenv("FERRULE_ISA");
  unsetenv("FERRULE_PRECISION");
}

}  // namespace ferrule::testing
