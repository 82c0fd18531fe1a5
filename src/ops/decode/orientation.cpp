// Cameras store the sensor's rows, and note how the picture is to be turned.
#include <optional>

#include "ops/decode/codecs.h"

namespace ferrule {
namespace {

using namespace std::string_view_literals;

// An EXIF block is a TIFF file: a byte order, 42, and the offset of a directory with entries of 12 bytes.
std::optional<int64_t> exif_orientation(std::string_view tiff) {
  while (tiff.starts_with("Exif\0\0"sv)) tiff.remove_prefix(6);
  const bool is_big_endian = tiff.starts_with("MM");
  const auto number = [&](int64_t offset, int64_t bytes) {
    int64_t value = 0;
    for (int64_t index = 0; offset + bytes <= std::ssize(tiff) && index < bytes; ++index) {
      value = value * 256 + static_cast<std::uint8_t>(tiff[offset + (is_big_endian ? index : bytes - 1 - index)]);
    }
    return value;
  };
  if (number(2, 2) != 42) return std::nullopt;
  constexpr int64_t kOrientationTag = 0x0112;
  constexpr int64_t kLongType = 4;
  const int64_t directory = number(4, 4);
  for (int64_t index = 0; index < number(directory, 2); ++index) {
    const int64_t entry = directory + 2 + 12 * index;
    if (number(entry, 2) == kOrientationTag) return number(entry + 8, number(entry + 2, 2) == kLongType ? 4 : 2);
  }
  return std::nullopt;
}

int64_t xmp_orientation(std::string_view xmp) {
  for (const std::string_view key : {"tiff:Orientation=\"", "tiff:Orientation>"}) {
    const size_t at = xmp.find(key);
    if (at != std::string_view::npos && at + key.size() < xmp.size()) return xmp[at + key.size()] - '0';
  }
  return 1;
}

}  // namespace

int find_orientation(std::string_view exif, std::string_view xmp) {
  const int64_t orientation = exif_orientation(exif).value_or(xmp_orientation(xmp));
  return orientation >= 1 && orientation <= 8 ? static_cast<int>(orientation) : 1;
}

Tensor turn_upright(const StoredImage& image) {
  const int orientation = image.orientation;
  if (orientation == 1) return image.pixels;
  const TensorView stored = image.pixels;
  const int64_t channels = stored.shape[2];
  // From 5 on, the stored rows are the picture's columns.
  const bool transposes = orientation >= 5;
  const int64_t height = stored.shape[transposes ? 1 : 0];
  const int64_t width = stored.shape[transposes ? 0 : 1];
  const int64_t down = transposes ? channels : width * channels;
  const int64_t right = transposes ? height * channels : channels;
  const bool flips_rows = orientation == 3 || orientation == 4 || orientation == 7 || orientation == 8;
  const bool flips_columns = orientation == 2 || orientation == 3 || orientation == 6 || orientation == 7;

  Tensor upright = allocate_image(height, width, channels);
  auto* to = upright.data<std::uint8_t>();
  for (int64_t y = 0; y < height; ++y) {
    const std::uint8_t* row = stored.data<std::uint8_t>() + (flips_rows ? height - 1 - y : y) * down;
    for (int64_t x = 0; x < width; ++x) {
      const std::uint8_t* pixel = row + (flips_columns ? width - 1 - x : x) * right;
      for (int64_t channel = 0; channel < channels; ++channel) *to++ = pixel[channel];
    }
  }
  return upright;
}

}  // namespace ferrule
