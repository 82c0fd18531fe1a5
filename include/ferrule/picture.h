// Picture files, for models that take or give pixels.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "ferrule/tensor.h"

namespace ferrule {

// The bytes of a JPEG or PNG file as uint8[height, width, channels], turned upright as its EXIF data asks. `channels`
// is 1 for grey, 3 for RGB or 4 for RGBA. A file that is damaged or truncated is an ArgumentError.
FERRULE_API Tensor decode_picture(std::span<const std::byte> file, int channels = 3);

// The bytes of a PNG file, from pixels of that form.
FERRULE_API std::vector<std::byte> encode_png(const Tensor& pixels);

}  // namespace ferrule
