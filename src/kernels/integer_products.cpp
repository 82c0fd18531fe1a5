// The part of the list of product kernels that multiplies bytes.
#include <array>

#include "kernels/products.h"

namespace ferrule::kernels {

std::vector<ProductKernel> byte_product_kernels() {
  std::vector<ProductKernel> kernels;
  const auto add = [&](Features features, const IntegerKernels& (*table)(Isa)) {
    kernels.push_back({features, Operands::Bytes, ErrorClass::Exact, &table(widest_isa(features))});
  };
  for (const auto& [vectors, byte_products] :
       {std::array<Features, 2>{0, kDotProduct}, {kAvx2, kAvxVnni}, {kAvx2 | kAvx512, kAvx512Vnni}}) {
    add(vectors, widening_integer_kernels);
    add(vectors | byte_products, dot_integer_kernels);
  }
  add(kDotProduct | kI8mm, i8mm_integer_kernels);
  add(kAvx2 | kAvx512 | kAvx512Vnni | kAmx, amx_integer_kernels);
  // The model is only there when it is asked for, so it then comes before all the others.
  for (const Features vectors : {Features{0}, kAvx2, kAvx2 | kAvx512})
    add(vectors | kAmxModel, modelled_amx_integer_kernels);
  return kernels;
}

}  // namespace ferrule::kernels
