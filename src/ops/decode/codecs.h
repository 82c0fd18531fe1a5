// Decoding images to uint8 [height, width, channels]. A stream that is corrupt is an ArgumentError that says why.
#pragma once

#include <string_view>

#include "base/tensor.h"

namespace ferrule {

struct StoredImage {
  Tensor pixels;
  int orientation = 1;  // as in EXIF
};

// RGB, or RGBA.
StoredImage decode_jpeg(std::string_view stream, bool with_alpha);
StoredImage decode_png(std::string_view stream, bool with_alpha);
// BMP, PNM, TIFF, WebP or JPEG 2000. Nothing where the stream is none of them.
std::optional<Tensor> decode_other_format(std::string_view stream, bool with_alpha);

// From grey, RGB or RGBA pixels.
std::vector<std::byte> encode_as_png(const TensorView& pixels);

// Any format, upright, with 1, 3 or 4 channels.
Tensor decode_image(std::string_view stream, int channels);

// Both fail past limits::kImagePixels.
void check_image_size(int64_t height, int64_t width);
Tensor allocate_image(int64_t height, int64_t width, int64_t channels);

// From an image's EXIF block or else its XMP packet. Either may be empty or damaged.
int find_orientation(std::string_view exif, std::string_view xmp);
Tensor turn_upright(const StoredImage& image);

}  // namespace ferrule
