#include <png.h>

#include <cstdio>
#include <cstring>

#include "ops/decode/codecs.h"

namespace ferrule {
namespace {

// libpng reports errors by a jump, which must pass no destructor. So the functions that set its target hold none.
class PngReader {
 public:
  explicit PngReader(std::string_view stream)
      : rest_(stream),
        png_(png_create_read_struct(PNG_LIBPNG_VER_STRING, this, give_up, [](png_structp, const char*) {})),
        info_(png_create_info_struct(png_)) {}
  PngReader(const PngReader&) = delete;
  PngReader& operator=(const PngReader&) = delete;
  ~PngReader() { png_destroy_read_struct(&png_, &info_, nullptr); }

  int64_t height() const { return png_get_image_height(png_, info_); }
  int64_t width() const { return png_get_image_width(png_, info_); }
  // Of the pixels as the file stores them, before compression.
  int64_t stored_bytes() const { return height() * static_cast<int64_t>(png_get_rowbytes(png_, info_)); }

  void read_header() {
    if (info_ == nullptr) throw std::bad_alloc();
    if (setjmp(png_jmpbuf(png_)) != 0) report();
    png_set_read_fn(png_, this, read_bytes);
    // The limit on pixels takes the place of libpng's own.
    png_set_user_limits(png_, PNG_UINT_31_MAX, PNG_UINT_31_MAX);
    png_set_keep_unknown_chunks(png_, PNG_HANDLE_CHUNK_NEVER, nullptr, -1);
    png_read_info(png_, info_);
  }

  // Samples are taken as stored: gamma is ignored, and nothing is blended with a background.
  void read_pixels(std::uint8_t* pixels, bool with_alpha) {
    if (setjmp(png_jmpbuf(png_)) != 0) report();
    png_set_expand(png_);
    png_set_strip_16(png_);
    png_set_gray_to_rgb(png_);
    with_alpha ? png_set_add_alpha(png_, 0xFF, PNG_FILLER_AFTER) : png_set_strip_alpha(png_);
    const int passes = png_set_interlace_handling(png_);
    png_read_update_info(png_, info_);
    const int64_t row_bytes = (with_alpha ? 4 : 3) * width();
    if (png_get_rowbytes(png_, info_) != static_cast<size_t>(row_bytes)) png_error(png_, "rows of an unknown form");
    for (int pass = 0; pass < passes; ++pass) {
      for (int64_t row = 0; row < height(); ++row) png_read_row(png_, pixels + row * row_bytes, nullptr);
    }
  }

 private:
  static void read_bytes(png_structp png, png_bytep into, size_t count) {
    PngReader& reader = *static_cast<PngReader*>(png_get_io_ptr(png));
    reader.is_truncated_ = count > reader.rest_.size();
    if (reader.is_truncated_) png_longjmp(png, 1);
    std::memcpy(into, reader.rest_.data(), count);
    reader.rest_.remove_prefix(count);
  }

  static void give_up(png_structp png, const char* cause) {
    PngReader& reader = *static_cast<PngReader*>(png_get_error_ptr(png));
    std::snprintf(reader.cause_, sizeof(reader.cause_), "%s", cause);
    png_longjmp(png, 1);
  }

  [[noreturn]] void report() const {
    if (is_truncated_) fail(ErrorCode::InvalidArgument, "the PNG file is truncated");
    fail(ErrorCode::InvalidArgument, "the PNG file is damaged: {}", escape(cause_));
  }

  std::string_view rest_;
  bool is_truncated_ = false;
  char cause_[100]{};
  png_structp png_;
  png_infop info_;
};

// The first chunk whose type and data start with `prefix`, less its type. libpng would find one that follows the pixels
// only in a file whose end is whole.
std::string_view find_chunk(std::string_view stream, std::string_view prefix) {
  constexpr size_t kSignature = 8;
  constexpr size_t kFrame = 12;  // a length, a type and a checksum
  for (uint64_t at = kSignature; at + kFrame <= stream.size();) {
    const uint64_t length = png_get_uint_32(reinterpret_cast<png_const_bytep>(stream.data() + at));
    if (stream.substr(at + 4).starts_with(prefix)) return stream.substr(at + 8, length);
    at += kFrame + length;
  }
  return {};
}

}  // namespace

StoredImage decode_png(std::string_view stream, bool with_alpha) {
  PngReader reader(stream);
  reader.read_header();
  check_image_size(reader.height(), reader.width());
  // Deflate shrinks nothing by more than this, so the file need not be read to see that its header promises too much.
  constexpr int64_t kBestCompression = 1032;
  if (reader.stored_bytes() > kBestCompression * std::ssize(stream)) {
    fail(ErrorCode::InvalidArgument, "the PNG file is truncated: {} bytes cannot hold {} by {} pixels", stream.size(),
         reader.width(), reader.height());
  }
  Tensor image = allocate_image(reader.height(), reader.width(), with_alpha ? 4 : 3);
  reader.read_pixels(image.data<std::uint8_t>(), with_alpha);
  return {image, find_orientation(find_chunk(stream, "eXIf"), find_chunk(stream, "iTXtXML:com.adobe.xmp"))};
}

std::vector<std::byte> encode_as_png(const TensorView& pixels) {
  const int64_t channels = pixels.rank() == 3 ? pixels.shape[2] : 0;
  if (pixels.dtype != DType::UInt8 || pixels.size() == 0 || (channels != 1 && channels != 3 && channels != 4)) {
    fail(ErrorCode::InvalidArgument, "expected uint8[height, width, 1, 3 or 4] with some pixels, found {}", pixels);
  }
  check_image_size(pixels.shape[0], pixels.shape[1]);
  png_image image{};
  image.version = PNG_IMAGE_VERSION;
  image.height = static_cast<png_uint_32>(pixels.shape[0]);
  image.width = static_cast<png_uint_32>(pixels.shape[1]);
  image.format = channels == 1 ? PNG_FORMAT_GRAY : channels == 3 ? PNG_FORMAT_RGB : PNG_FORMAT_RGBA;
  png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(image);
  std::vector<std::byte> file(size);
  if (png_image_write_to_memory(&image, file.data(), &size, 0, pixels.memory, 0, nullptr) == 0) {
    fail(ErrorCode::LimitExceeded, "cannot write {} as PNG: {}", pixels, image.message);
  }
  file.resize(size);
  return file;
}

}  // namespace ferrule
