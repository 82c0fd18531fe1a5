#include <csetjmp>
#include <cstdio>

#include "ops/decode/codecs.h"

// After <cstdio>, which it needs.
#include <jpeglib.h>
// And this after that.
#include <jerror.h>

namespace ferrule {
namespace {

using namespace std::string_view_literals;

constexpr int kMostScans = 100;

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
      if (reader_of(state).info.input_scan_number > kMostScans) give_up(state);
    };
  }
  JpegReader(const JpegReader&) = delete;
  JpegReader& operator=(const JpegReader&) = delete;
  ~JpegReader() { jpeg_destroy_decompress(&info); }

  void read_header(std::string_view stream, bool with_alpha) {
    if (setjmp(on_error_) != 0) report();
    jpeg_create_decompress(&info);
    info.progress = &progress_;
    jpeg_mem_src(&info, reinterpret_cast<const unsigned char*>(stream.data()), stream.size());
    jpeg_save_markers(&info, JPEG_APP0 + 1, 0xFFFF);
    jpeg_read_header(&info, TRUE);
    info.out_color_space = info.num_components == 4 ? JCS_CMYK : with_alpha ? JCS_EXT_RGBA : JCS_RGB;
  }

  // The first APP1 segment that starts with `prefix`.
  std::string_view segment(std::string_view prefix) const {
    for (jpeg_saved_marker_ptr marker = info.marker_list; marker != nullptr; marker = marker->next) {
      const std::string_view content(reinterpret_cast<const char*>(marker->data), marker->data_length);
      if (content.starts_with(prefix)) return content;
    }
    return {};
  }

  void read_pixels(std::uint8_t* pixels) {
    if (setjmp(on_error_) != 0) report();
    jpeg_start_decompress(&info);
    while (info.output_scanline < info.output_height) {
      JSAMPROW row =
          pixels + size_t{info.output_scanline} * info.output_width * static_cast<size_t>(info.output_components);
      jpeg_read_scanlines(&info, &row, 1);
    }
  }

  jpeg_decompress_struct info{};

 private:
  static JpegReader& reader_of(j_common_ptr state) { return *static_cast<JpegReader*>(state->client_data); }
  static void give_up(j_common_ptr state) { std::longjmp(reader_of(state).on_error_, 1); }

  [[noreturn]] void report() {
    if (errors_.msg_code == JERR_OUT_OF_MEMORY) throw std::bad_alloc();
    if (errors_.msg_code == JWRN_JPEG_EOF) fail(ErrorCode::InvalidArgument, "the JPEG file is truncated");
    if (info.input_scan_number > kMostScans) {
      fail(ErrorCode::InvalidArgument, "the JPEG file has more scans than the limit of {}", kMostScans);
    }
    if (errors_.msg_code == JERR_IMAGE_TOO_BIG) check_image_size(info.image_height, info.image_width);
    char cause[JMSG_LENGTH_MAX];
    errors_.format_message(reinterpret_cast<j_common_ptr>(&info), cause);
    fail(ErrorCode::InvalidArgument, "the JPEG file is damaged, or of a rare kind: {}", cause);
  }

  jpeg_error_mgr errors_{};
  jpeg_progress_mgr progress_{};
  std::jmp_buf on_error_{};
};

// JPEG files hold inks inverted, as Adobe's programs write them.
Tensor inks_to_rgb(const Tensor& inks, bool with_alpha) {
  Tensor image = allocate_image(inks.shape()[0], inks.shape()[1], with_alpha ? 4 : 3);
  const auto* from = inks.data<std::uint8_t>();
  auto* to = image.data<std::uint8_t>();
  for (size_t pixel = 0; pixel < inks.size() / 4; ++pixel, from += 4) {
    for (int channel = 0; channel < 3; ++channel)
      *to++ = static_cast<std::uint8_t>((from[channel] * from[3] + 127) / 255);
    if (with_alpha) *to++ = 255;
  }
  return image;
}

// libjpeg fills in what a damaged file lacks, so a header alone could cost a gigabyte. Huffman codes take at least one
// bit for each block of 8 by 8 samples. Arithmetic codes can take less, so pictures of a modest size are not judged.
void check_stream_size(const jpeg_decompress_struct& info, size_t bytes) {
  constexpr std::uint64_t kModestBlocks = 1U << 18U;
  check_image_size(info.image_height, info.image_width);
  std::uint64_t blocks = 0;
  for (int index = 0; index < info.num_components; ++index) {
    blocks += std::uint64_t{info.comp_info[index].width_in_blocks} * info.comp_info[index].height_in_blocks;
  }
  if (blocks <= kModestBlocks || blocks / 8 <= bytes) return;
  fail(ErrorCode::InvalidArgument, "the JPEG file is truncated: {} bytes cannot hold {} by {} pixels", bytes,
       info.image_width, info.image_height);
}

}  // namespace

StoredImage decode_jpeg(std::string_view stream, bool with_alpha) {
  JpegReader reader;
  reader.read_header(stream, with_alpha);
  check_stream_size(reader.info, stream.size());
  const int orientation = find_orientation(reader.segment("Exif\0\0"sv), reader.segment("http://ns.adobe.com/xap/"));
  const bool has_inks = reader.info.out_color_space == JCS_CMYK;
  Tensor image = allocate_image(reader.info.image_height, reader.info.image_width, has_inks || with_alpha ? 4 : 3);
  reader.read_pixels(image.data<std::uint8_t>());
  return {has_inks ? inks_to_rgb(image, with_alpha) : image, orientation};
}

}  // namespace ferrule
