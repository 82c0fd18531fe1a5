// What a small build can leave out, besides operators. Code under `if (has(part))` is dead there, and the linker drops
// all that only it uses. A part that only adds speed gives way to plain code; any other is refused.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace ferrule {

enum class BuildPart {
  Float16,
  OrtFormat,
  OrtLayout,
  Devices,
  Saving,
  LowPrecision,
  ActivationPatterns,
  AttentionPatterns,
  DecoderPatterns,
  EinsumPatterns,
  NormalizationPatterns,
  AllTypes,
  Attention,
  Depthwise,
  LinearAttention,
  Normalization,
  PlanarConvolution,
  Pooling,
  Quantized,
  Ranking,
  Recurrent,
  Reduce,
  Resize,
  Separable,
  Softmax,
  StridedProduct,
  TransposedConvolution,
  VectorModels,
  Winograd,
};

struct PartInfo {
  BuildPart part;
  std::string_view name;  // as in the CMake option FERRULE_OPERATORS
  std::string_view purpose;
};

inline constexpr auto kParts = std::to_array<PartInfo>({
    {BuildPart::Float16, "float16", "arithmetic in float16 and bfloat16"},
    {BuildPart::OrtFormat, "ort::format", "reading .ort files"},
    {BuildPart::OrtLayout, "contrib::blocked", "models that ONNX Runtime has saved in its blocked layout"},
    {BuildPart::Devices, "devices", "providers other than the CPU"},
    {BuildPart::Saving, "saving", "saving optimised models"},
    {BuildPart::LowPrecision, "tuned::low_precision", "the precision `fast`, and float32 products on AMX"},
    {BuildPart::ActivationPatterns, "patterns::activations", "finding written-out activations"},
    {BuildPart::AttentionPatterns, "patterns::attention", "finding written-out attention"},
    {BuildPart::DecoderPatterns, "patterns::decoders", "joining the layers of language models"},
    {BuildPart::EinsumPatterns, "patterns::einsum", "Einsum as matrix products"},
    {BuildPart::NormalizationPatterns, "patterns::normalizations", "finding written-out normalisations"},
    {BuildPart::AllTypes, "tuned::all_types", "types other than float32, and the rarer element-wise functions"},
    {BuildPart::Attention, "tuned::attention", "attention"},
    {BuildPart::Depthwise, "tuned::depthwise", "depthwise convolutions"},
    {BuildPart::LinearAttention, "tuned::linear_attention", "linear attention"},
    {BuildPart::Normalization, "tuned::normalization", "normalisations"},
    {BuildPart::PlanarConvolution, "tuned::planar_convolution", "convolutions with few filters"},
    {BuildPart::Pooling, "tuned::pooling", "pools"},
    {BuildPart::Quantized, "tuned::quantized", "quantised layers and mixtures of experts"},
    {BuildPart::Ranking, "tuned::ranking", "TopK, ArgMax and ArgMin"},
    {BuildPart::Recurrent, "tuned::recurrent", "recurrent layers"},
    {BuildPart::Reduce, "tuned::reduce", "reductions"},
    {BuildPart::Resize, "tuned::resize", "Resize, and sampling from grids and regions"},
    {BuildPart::Separable, "tuned::separable", "depthwise and pointwise convolutions as one step"},
    {BuildPart::Softmax, "tuned::softmax", "Softmax"},
    {BuildPart::StridedProduct, "tuned::strided_product", "products of two computed matrices"},
    {BuildPart::TransposedConvolution, "tuned::transposed_convolution", "transposed convolutions"},
    {BuildPart::VectorModels, "tuned::vector_models", "support vector machines"},
    {BuildPart::Winograd, "tuned::winograd", "3x3 convolutions by Winograd's method"},
});

using PartSet = std::uint64_t;

constexpr PartSet bit_of(BuildPart part) {
  return PartSet{1} << static_cast<unsigned>(part);
}

// While it lives, this thread loads models as a build without those parts would.
class WithoutParts {
 public:
  explicit WithoutParts(PartSet parts);
  WithoutParts(const WithoutParts&) = delete;
  WithoutParts& operator=(const WithoutParts&) = delete;
  ~WithoutParts();

  static bool excludes(BuildPart part);

 private:
  PartSet before_;
};

[[noreturn]] void refuse_without(BuildPart part);

// CMake gives the list only to the files that ask, so that the other objects serve every build. It has a comma on
// either side of each name, and is empty in a full build.
#ifdef FERRULE_OPERATORS
consteval bool is_built(std::string_view name) {
  constexpr std::string_view kChosen = FERRULE_OPERATORS;
  for (size_t at = kChosen.find(name); at != std::string_view::npos; at = kChosen.find(name, at + 1)) {
    if (kChosen[at - 1] == ',' && kChosen[at + name.size()] == ',') return true;
  }
  return kChosen.empty();
}

inline constexpr PartSet kBuiltParts = []() consteval {
  PartSet built = 0;
  for (const PartInfo& info : kParts) built |= is_built(info.name) ? bit_of(info.part) : 0;
  return built;
}();

[[gnu::always_inline]] constexpr bool is_built(BuildPart part) {
  return (kBuiltParts & bit_of(part)) != 0;
}

[[gnu::always_inline]] inline bool has(BuildPart part) {
  return is_built(part) && !WithoutParts::excludes(part);
}

[[gnu::always_inline]] inline void require_part(BuildPart part) {
  if (!has(part)) refuse_without(part);
}

// The function, or null.
template <class Function>
[[gnu::always_inline]] inline Function* if_built(BuildPart part, Function* function) {
  return has(part) ? function : nullptr;
}
#endif

}  // namespace ferrule
