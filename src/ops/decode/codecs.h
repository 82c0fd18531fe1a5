// Decoding images to uint8 [height, width, 3], in RGB order. Each gives nothing for a stream that is corrupt.
#pragma once

#include <optional>
#include <span>

#include "base/tensor.h"

namespace ferrule {

std::optional<Tensor> decode_jpeg(std::span<const std::uint8_t> stream);
std::optional<Tensor> decode_png(std::span<const std::uint8_t> stream);

// Fails past limits::kImagePixels.
Tensor allocate_image(int64_t height, int64_t width, int64_t channels);

}  // namespace ferrule
