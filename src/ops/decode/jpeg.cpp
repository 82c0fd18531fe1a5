#include <csetjmp>
#include <cstdio>

#include "ops/decode/codecs.h"

// After <cstdio>, which it needs.
#include <jpeglib.h>
// And this after that.
#include <jerror.h>

namespace ferrule {
namespace {

// libjpeg reports errors by a jump, which must pass no destructor. So the functions that set its target hold none.
class JpegReader {
 public:
  JpegReader() {
    info.err = jpeg_std_error(&errors_);
    info.client_data = this;
    errors_.error_exit = give_up;
    // libjpeg would make up the rest of a stream that ends early.
    errors_.emit_message = [](j_common_ptr state, int /*level*/) {
      if (state->err->msg_code == JWRN_JPEG_EOF) give_up(state);
    };
    // Each scan of a progressive image passes over all of it, and a few bytes make a scan.
    progress_.progress_monitor = [](j_common_ptr state) {
      constexpr int kMostScans = 100;
      if (reader_of(state).info.input_scan_number > kMostScans) give_up(state);
    };
  }
  JpegReader(const JpegReader&) = delete;
  JpegReader& operator=(const JpegReader&) = delete;
  ~JpegReader() { jpeg_destroy_decompress(&info); }

  bool read_header(std::span<const std::uint8_t> stream) {
    if (setjmp(on_error_) != 0) return failed();
    jpeg_create_decompress(&info);
    info.progress = &progress_;
    jpeg_mem_src(&info, stream.data(), stream.size());
    jpeg_read_header(&info, TRUE);
    info.out_color_space = info.num_components == 4 ? JCS_CMYK : JCS_RGB;
    return true;
  }

  bool read_pixels(std::uint8_t* pixels) {
    if (setjmp(on_error_) != 0) return failed();
    jpeg_start_decompress(&info);
    while (info.output_scanline < info.output_height) {
      JSAMPROW row =
          pixels + size_t{info.output_scanline} * info.output_width * static_cast<size_t>(info.output_components);
      jpeg_read_scanlines(&info, &row, 1);
    }
    return true;
  }

  jpeg_decompress_struct info{};

 private:
  static JpegReader& reader_of(j_common_ptr state) { return *static_cast<JpegReader*>(state->client_data); }
  static void give_up(j_common_ptr state) { std::longjmp(reader_of(state).on_error_, 1); }

  bool failed() const {
    if (errors_.msg_code == JERR_OUT_OF_MEMORY) throw std::bad_alloc();
    return false;
  }

  jpeg_error_mgr errors_{};
  jpeg_progress_mgr progress_{};
  std::jmp_buf on_error_{};
};

// JPEG files hold inks inverted, as Adobe's programs write them.
Tensor inks_to_rgb(const Tensor& inks) {
  Tensor image = allocate_image(inks.shape()[0], inks.shape()[1], 3);
  const auto* from = inks.data<std::uint8_t>();
  auto* to = image.data<std::uint8_t>();
  for (size_t pixel = 0; pixel < image.size() / 3; ++pixel, from += 4) {
    for (int channel = 0; channel < 3; ++channel)
      *to++ = static_cast<std::uint8_t>((from[channel] * from[3] + 127) / 255);
  }
  return image;
}

}  // namespace

std::optional<Tensor> decode_jpeg(std::span<const std::uint8_t> stream) {
  JpegReader reader;
  if (!reader.read_header(stream)) return std::nullopt;
  const bool has_inks = reader.info.out_color_space == JCS_CMYK;
  Tensor image = allocate_image(reader.info.image_height, reader.info.image_width, has_inks ? 4 : 3);
  if (!reader.read_pixels(image.data<std::uint8_t>())) return std::nullopt;
  return has_inks ? inks_to_rgb(image) : image;
}

}  // namespace ferrule
