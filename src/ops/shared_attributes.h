// Attributes that operators of several files have in common, as graph/attribute_specs.h writes them.
#pragma once

#include <string_view>

namespace ferrule {

constexpr std::string_view kConvolutionAttributes =
    "auto_pad:NOTSET|VALID|SAME_UPPER|SAME_LOWER kernel_shape:ints pads:ints strides:ints dilations:ints group:int=1";
constexpr std::string_view kPoolAttributes =
    "auto_pad:NOTSET|VALID|SAME_UPPER|SAME_LOWER kernel_shape:ints! pads:ints strides:ints";
constexpr std::string_view kRecurrentAttributes =
    "activation_alpha:floats activation_beta:floats activations:strings clip:float=inf "
    "direction:forward|reverse|bidirectional hidden_size:int";
constexpr std::string_view kOldBroadcastAttributes = "axis:int@1-6 broadcast:flag=0@1-6";

}  // namespace ferrule
