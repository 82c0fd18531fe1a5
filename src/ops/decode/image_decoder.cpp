#include <cstdio>

#include "base/limits.h"
#include "ops/decode/codecs.h"
#include "ops/families.h"

// What libjpeg and libpng know as `stderr`; see cmake/dependencies.cmake.
extern "C" {
std::FILE* ferrule_codec_stderr = stderr;
}

namespace ferrule {
namespace {

// ITU-R 601's luma, in 16-bit fixed point.
Tensor to_gray(const Tensor& image) {
  Tensor gray = allocate_image(image.shape()[0], image.shape()[1], 1);
  const auto* pixel = image.data<std::uint8_t>();
  for (std::uint8_t& luma : TensorView(gray).span<std::uint8_t>()) {
    luma = static_cast<std::uint8_t>((19595 * pixel[0] + 38470 * pixel[1] + 7471 * pixel[2] + 32768) / 65536);
    pixel += 3;
  }
  return gray;
}

class ImageDecoder final : public Operator {
 public:
  explicit ImageDecoder(const Node& node)
      : format_(node.attributes.choice<Format>("pixel_format", {"RGB", "BGR", "Grayscale"})) {}

  void infer_types(const Inference& node) const override { node.set_dtype(0, node.check_dtype(0, DType::UInt8)); }

  void infer_shapes(const Inference& node) const override {
    node.dims(0, 1);
    node.set_dims(0, {Dim(), Dim(), format_ == Format::Gray ? 1 : 3});
  }

  void run(const Call& call) const override {
    const TensorView& stream = call.input(0);
    const int channels = format_ == Format::Gray ? 1 : 3;
    Tensor image;
    try {
      image = decode_image({static_cast<const char*>(stream.memory), stream.byte_size()}, channels);
    } catch (const ArgumentError&) {
      // The specification asks for an empty image where the stream is corrupt.
      image = allocate_image(0, 0, channels);
    }
    if (format_ == Format::Bgr) {
      auto* samples = image.data<std::uint8_t>();
      for (size_t red = 0; red < image.size(); red += 3) std::swap(samples[red], samples[red + 2]);
    }
    call.set_output(0, image);
  }

 private:
  enum class Format { Rgb, Bgr, Gray };
  Format format_;
};

}  // namespace

OperatorFamily image_decoder_operators() {
  return {
      {.name = "ImageDecoder",
       .since = 20,
       .make = make<ImageDecoder>,
       .attributes = {"pixel_format:RGB|BGR|Grayscale"}},
  };
}

Tensor decode_image(std::string_view stream, int channels) {
  if (const std::optional<Tensor> image = decode_other_format(stream, channels == 4)) {
    return channels == 1 ? to_gray(*image) : *image;
  }
  const bool is_png = stream.starts_with("\x89PNG");
  if (!is_png && !stream.starts_with("\xFF\xD8")) {
    if (stream.empty()) fail(ErrorCode::InvalidArgument, "it is empty");
    fail(ErrorCode::InvalidArgument,
         "expected a JPEG, PNG, WebP, TIFF, BMP, PNM or JPEG 2000 file, but it starts with {}",
         quote(stream.substr(0, 16)));
  }
  StoredImage image = (is_png ? decode_png : decode_jpeg)(stream, channels == 4);
  if (channels == 1) image.pixels = to_gray(image.pixels);
  return turn_upright(image);
}

void check_image_size(int64_t height, int64_t width) {
  if (height * width > limits::kImagePixels) {
    fail(ErrorCode::LimitExceeded, "an image of {} by {} is over the limit of {} pixels", width, height,
         limits::kImagePixels);
  }
}

Tensor allocate_image(int64_t height, int64_t width, int64_t channels) {
  check_image_size(height, width);
  return allocate_tensor(DType::UInt8, {height, width, channels});
}

}  // namespace ferrule
