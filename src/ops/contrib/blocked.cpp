#include "ops/contrib/blocked.h"

#include "ops/families.h"
#include "ops/shared_attributes.h"

namespace ferrule::contrib {

OperatorFamily blocked_operators() {
  const auto blocked = [](const char* name, AttributeSpecs attributes = {}, Arity inputs = {}) {
    return OperatorSpec{.name = name, .domain = kBlockedDomain, .inputs = inputs, .attributes = std::move(attributes)};
  };
  return {
      blocked("AveragePool", {kPoolAttributes, "ceil_mode:flag=0 count_include_pad:flag=0 dilations:ints"}),
      blocked("Conv", {kConvolutionAttributes, "activation:string= activation_params:floats"}, {2, 4}),
      blocked("GlobalAveragePool"),
      blocked("GlobalMaxPool"),
      blocked("MaxPool", {kPoolAttributes, "ceil_mode:flag=0 dilations:ints storage_order:flag=0"}),
      blocked("ReorderInput", {"channels_last:flag=0"}),
      blocked("ReorderOutput", {"channels:int=0 channels_last:flag=0"}),
      blocked("Upsample",
              {"coordinate_transformation_mode:asymmetric|align_corners|half_pixel mode:nearest|linear scales:ints!"}),
  };
}

}  // namespace ferrule::contrib
