#include "kernels/products.h"

#include <algorithm>
#include <array>

namespace ferrule::kernels {

std::string ProductKernel::name() const {
  constexpr std::array kOperandNames{"float32", "float16", "bfloat16", "int8", "4bit", "8bit"};
  const char* extension = (features & (kAvxVnni | kAvx512Vnni)) != 0 ? "_vnni_"
                          : (features & kDotProduct) != 0            ? "_dot_"
                                                                     : "_";
  return std::string(name_of(widest_isa(features))) + extension + kOperandNames.at(static_cast<size_t>(operands));
}

std::vector<ProductKernel> product_kernels(Features features) {
  std::vector<ProductKernel> kernels = byte_product_kernels();
  for (const Features vectors : {Features{0}, kAvx2, kAvx2 | kAvx512}) {
    const Isa isa = widest_isa(vectors);
    kernels.insert(kernels.end(),
                   {
                       {vectors, Operands::Float32, ErrorClass::Float32, &gemm_kernels(isa)},
                       {vectors, Operands::Float16Weights, ErrorClass::Float32, &gemm_kernels(isa)},
                       {vectors, Operands::BFloat16Weights, ErrorClass::Float32, &gemm_kernels(isa)},
                       {vectors, Operands::FourBitWeights, ErrorClass::Float32, &nbits_kernels(isa)},
                       {vectors, Operands::EightBitWeights, ErrorClass::Float32, &nbits_kernels(isa)},
                   });
  }
  std::erase_if(kernels, [&](const ProductKernel& kernel) { return (kernel.features & ~features) != 0; });
  return kernels;
}

ProductKernel fastest_product_kernel(Features features, Operands operands) {
  const std::vector<ProductKernel> kernels = product_kernels(features);
  return *std::find_if(kernels.rbegin(), kernels.rend(),
                       [&](const ProductKernel& kernel) { return kernel.operands == operands; });
}

}  // namespace ferrule::kernels
