#include "cpu/operators/operators.h"

#include "base/parts.h"
#include "cpu/operators/moments.h"

#include "cpu/operators/quantized.h"

namespace ferrule::cpu {

OperatorFamily internal_operators() {
  OperatorFamily all;
  for (const auto part : {product_operators, if_built(BuildPart::Quantized, quantized_operators),
                          if_built(BuildPart::Pooling, nhwc_pool_operators), chain_operators,
                          if_built(BuildPart::Normalization, moments_operators)}) {
    if (part == nullptr) continue;
    for (OperatorSpec& spec : part()) {
      spec.domain = kInternalDomain;
      all.push_back(std::move(spec));
    }
  }
  return all;
}

}  // namespace ferrule::cpu
