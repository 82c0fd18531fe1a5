#include "ferrule/picture.h"

#include "ops/decode/codecs.h"

namespace ferrule {

Tensor decode_picture(std::span<const std::byte> file, int channels) {
  if (channels != 1 && channels != 3 && channels != 4) {
    fail(ErrorCode::InvalidArgument, "a picture has 1, 3 or 4 channels, not {}", channels);
  }
  return decode_image({reinterpret_cast<const char*>(file.data()), file.size()}, channels);
}

std::vector<std::byte> encode_png(const Tensor& pixels) {
  return encode_as_png(pixels.to_host());
}

}  // namespace ferrule
