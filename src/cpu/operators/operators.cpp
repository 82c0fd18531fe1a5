#include "cpu/operators/operators.h"

#include "cpu/operators/moments.h"

#include "cpu/operators/quantized.h"

namespace ferrule::cpu {

OperatorFamily internal_operators() {
  OperatorFamily all;
  for (const auto part :
       {product_operators, quantized_operators, nhwc_pool_operators, chain_operators, moments_operators}) {
    for (OperatorSpec& spec : part()) {
      spec.domain = kInternalDomain;
      all.push_back(std::move(spec));
    }
  }
  return all;
}

}  // namespace ferrule::cpu
