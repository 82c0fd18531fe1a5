#include <png.h>

#include <cstring>

#include "ops/decode/codecs.h"

namespace ferrule {
namespace {

// libpng reports errors by a jump, which must pass no destructor. So the functions that set its target hold none.
class PngReader {
 public:
  explicit PngReader(std::span<const std::uint8_t> stream)
      : rest_(stream),
        png_(png_create_read_struct(
            PNG_LIBPNG_VER_STRING, nullptr, [](png_structp png, const char*) { png_longjmp(png, 1); },
            [](png_structp, const char*) {})),
        info_(png_create_info_struct(png_)) {}
  PngReader(const PngReader&) = delete;
  PngReader& operator=(const PngReader&) = delete;
  ~PngReader() { png_destroy_read_struct(&png_, &info_, nullptr); }

  int64_t height() const { return png_get_image_height(png_, info_); }
  int64_t width() const { return png_get_image_width(png_, info_); }

  // Samples are taken as stored: transparency and gamma are ignored.
  bool read_header() {
    if (info_ == nullptr) throw std::bad_alloc();
    if (setjmp(png_jmpbuf(png_)) != 0) return false;
    png_set_read_fn(png_, this, read_bytes);
    png_set_keep_unknown_chunks(png_, PNG_HANDLE_CHUNK_NEVER, nullptr, -1);
    png_read_info(png_, info_);
    png_set_expand(png_);
    png_set_strip_16(png_);
    png_set_strip_alpha(png_);
    png_set_gray_to_rgb(png_);
    passes_ = png_set_interlace_handling(png_);
    png_read_update_info(png_, info_);
    return png_get_rowbytes(png_, info_) == static_cast<size_t>(3 * width());
  }

  bool read_pixels(std::uint8_t* pixels) {
    if (setjmp(png_jmpbuf(png_)) != 0) return false;
    for (int pass = 0; pass < passes_; ++pass) {
      for (int64_t row = 0; row < height(); ++row) png_read_row(png_, pixels + row * 3 * width(), nullptr);
    }
    return true;
  }

 private:
  static void read_bytes(png_structp png, png_bytep into, size_t count) {
    std::span<const std::uint8_t>& rest = static_cast<PngReader*>(png_get_io_ptr(png))->rest_;
    if (count > rest.size()) png_error(png, "the stream ends early");
    std::memcpy(into, rest.data(), count);
    rest = rest.subspan(count);
  }

  std::span<const std::uint8_t> rest_;
  png_structp png_;
  png_infop info_;
  int passes_ = 1;
};

}  // namespace

std::optional<Tensor> decode_png(std::span<const std::uint8_t> stream) {
  PngReader reader(stream);
  if (!reader.read_header()) return std::nullopt;
  Tensor image = allocate_image(reader.height(), reader.width(), 3);
  if (!reader.read_pixels(image.data<std::uint8_t>())) return std::nullopt;
  return image;
}

}  // namespace ferrule
