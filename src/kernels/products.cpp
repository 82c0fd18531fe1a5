#include "kernels/products.h"

#include <algorithm>
#include <array>

#include "base/parts.h"
#include "kernels/low_precision.h"

namespace ferrule::kernels {
namespace {

std::vector<ProductKernel> low_precision_kernels() {
  constexpr Features kWide = kAvx2 | kAvx512;
  std::vector<ProductKernel> kernels{{kArmBFloat16, Operands::BFloat16, ErrorClass::BFloat16, arm_bfloat16_kernels()}};
  for (const Features features :
       {kAvx2, kAvx2 | kAvxVnni, kWide, kWide | kAvx512Vnni, kWide | kAvx512Vnni | kSpareAdders}) {
    const Int16Method method = (features & kSpareAdders) != 0 ? Int16Method::VnniAndAdders
                               : (features & ~kWide) != 0     ? Int16Method::Vnni
                                                              : Int16Method::MultiplyAndAdd;
    kernels.push_back(
        {features, Operands::ScaledInt16, ErrorClass::Int16, scaled_int16_kernels(widest_isa(features), method)});
  }
  for (const Features features : {kWide | kAvx512Vnni | kAmx, kAvx2 | kAmxModel, kWide | kAmxModel}) {
    const auto table = [&](AmxForm form) { return amx_kernels(widest_isa(features), form, (features & kAmx) == 0); };
    kernels.insert(kernels.end(),
                   {
                       {features, Operands::SplitBFloat16, ErrorClass::Split, table(AmxForm::Split)},
                       {features, Operands::SplitFloat16Weights, ErrorClass::Split, table(AmxForm::SplitFloat16)},
                       {features, Operands::BFloat16, ErrorClass::BFloat16, table(AmxForm::BFloat16)},
                   });
  }
  return kernels;
}

std::vector<ProductKernel> rounded_row_kernels() {
  constexpr Features kWide = kAvx2 | kAvx512;
  using enum RoundedMethod;
  std::vector<ProductKernel> kernels;
  for (const auto& [features, method] : {std::pair{kDotProduct, Dot},
                                         {kAvx2, Pairs},
                                         {kAvx2 | kAvxVnni, Dot},
                                         {kWide, Pairs},
                                         {kWide | kAvx512Vnni, Dot},
                                         {kWide | kAvx512Vnni | kAmx, Amx},
                                         {kAvx2 | kAmxModel, AmxModel},
                                         {kWide | kAmxModel, AmxModel}}) {
    kernels.push_back(
        {features, Operands::RoundedRows, ErrorClass::Int8, rounded_block_kernels(widest_isa(features), method)});
  }
  return kernels;
}

}  // namespace

int64_t ProductKernel::tile_rows() const {
  if (const auto* const* rounded = std::get_if<const RoundedBlockKernels*>(&table)) return (*rounded)->tile_rows;
  const auto* const* own = std::get_if<const LowPrecisionKernels*>(&table);
  return own != nullptr ? (*own)->tile_rows : gemm_kernels(widest_isa(features)).tile_rows;
}

int64_t ProductKernel::panel_width() const {
  const auto* const* own = std::get_if<const LowPrecisionKernels*>(&table);
  return own != nullptr ? (*own)->panel_width : gemm_kernels(widest_isa(features)).panel_width;
}

std::string ProductKernel::name() const {
  constexpr std::array kOperandNames{"float32",      "float16", "bfloat16", "int8",   "4bit",          "8bit",
                                     "rounded_rows", "int16",   "bf16",     "3xbf16", "3xbf16_float16"};
  const std::string operand_name = kOperandNames.at(static_cast<size_t>(operands));
  if ((features & kAmx) != 0) return "amx_" + operand_name;
  const char* extension = (features & kAmxModel) != 0                  ? "_amx_model_"
                          : (features & kSpareAdders) != 0             ? "_vnni_adders_"
                          : (features & (kAvxVnni | kAvx512Vnni)) != 0 ? "_vnni_"
                          : (features & kI8mm) != 0                    ? "_i8mm_"
                          : (features & kDotProduct) != 0              ? "_dot_"
                          : (features & kArmBFloat16) != 0             ? "_mmla_"
                                                                       : "_";
  return std::string(name_of(widest_isa(features))) + extension + operand_name;
}

std::vector<ProductKernel> product_kernels(Features features) {
  std::vector<ProductKernel> kernels;
  if (has(BuildPart::Quantized)) kernels = byte_product_kernels();
  for (const Features vectors : {Features{0}, kAvx2, kAvx2 | kAvx512}) {
    const Isa isa = widest_isa(vectors);
    kernels.insert(kernels.end(), {
                                      {vectors, Operands::Float32, ErrorClass::Float32, &gemm_kernels(isa)},
                                      {vectors, Operands::Float16Weights, ErrorClass::Float32, &gemm_kernels(isa)},
                                      {vectors, Operands::BFloat16Weights, ErrorClass::Float32, &gemm_kernels(isa)},
                                  });
    if (!has(BuildPart::Quantized)) continue;
    for (const Operands weights : {Operands::FourBitWeights, Operands::EightBitWeights})
      kernels.push_back({vectors, weights, ErrorClass::Float32, &nbits_kernels(isa)});
  }
  if (has(BuildPart::LowPrecision)) std::ranges::copy(low_precision_kernels(), std::back_inserter(kernels));
  if (has(BuildPart::Quantized)) std::ranges::copy(rounded_row_kernels(), std::back_inserter(kernels));
  std::erase_if(kernels, [&](const ProductKernel& kernel) { return (kernel.features & ~features) != 0; });
  return kernels;
}

ProductKernel fastest_product_kernel(Features features, Operands operands) {
  const std::vector<ProductKernel> kernels = product_kernels(features);
  return *std::find_if(kernels.rbegin(), kernels.rend(),
                       [&](const ProductKernel& kernel) { return kernel.operands == operands; });
}

}  // namespace ferrule::kernels
